// A period's totals: rounded in tiles, and exact on demand.

import { el, figure, tiles } from "./dom.js";
import { compact, count, exactMoney, hitRate, leftOut, money, partly } from "./format.js";

export function totalTiles(stats) {
  const { read_tokens: read, input_tokens: input } = stats.cache;
  const reads = read == null ? "no reads reported" : `${compact(read)} tokens read from cache`;
  return tiles(
    ["Hit rate", hitRate(stats), partly(stats) || reads],
    ["Cost", money(stats.cost_usd), leftOut(stats) || "input and output"],
    ["Input tokens", compact(input), `output: ${compact(stats.output_tokens)}`],
    ["Requests", count(stats.requests), `${count(stats.errors)} failed`],
  );
}

export function exactFigures(spending) {
  const { input_tokens: input, read_tokens: read, written_tokens: written } = spending.cache;
  const figures = [
    ["Cost", exactMoney(spending.cost_usd)],
    ["Input tokens", count(input)],
    ["Of those, read from cache", count(read)],
    ["Of those, written to cache", count(written)],
    ["Output tokens", count(spending.output_tokens)],
    ["Requests", count(spending.requests)],
    ["Of those, with no price", count(spending.requests_without_price)],
    ["Of those, with no usage", count(spending.requests_without_usage)],
  ];
  const rows = figures.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, figure(value))));
  const summary = el("summary", {}, "Exact figures");
  return el("details", { "data-key": "exact" }, summary, el("dl", { class: "exact card" }, rows));
}
