// The figures of all tenants together, and of each.

import { breakdownCard, loadBreakdown } from "./breakdown.js";
import { el } from "./dom.js";
import { orZeros } from "./format.js";
import { PERIODS } from "./periods.js";
import { exactFigures, totalTiles } from "./totals.js";

export class Tenants {
  constructor(place) {
    this.place = place;
  }

  load() {
    return loadBreakdown({ ...PERIODS.get(this.place.period).range(), by: "tenant" });
  }

  draw(breakdown) {
    const stats = orZeros(breakdown);
    return [el("h1", {}, "All tenants"), totalTiles(stats), exactFigures(stats), breakdownCard(breakdown, this.place)];
  }
}
