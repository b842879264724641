// What the API's names mean, in a line each.

export const CAUSES = new Map([
  ["first_request", "Nothing was cached yet. This is expected."],
  ["expired", "The thread sat idle for longer than the cache lasts."],
  ["model_changed", "Each model has a cache of its own."],
  ["tools_changed", "A tool was added, removed, edited or moved."],
  ["system_changed", "Often a clock or an id in the system prompt."],
  ["history_changed", "Earlier messages were edited, trimmed or compacted."],
  ["pruned", "Old results were pruned, so that later requests cost less."],
  ["status_block", "The provider cached the status block with the history."],
  ["too_short", "The prompt is below the provider's minimum."],
  ["no_marker", "No cache_control was sent."],
  ["unknown", "Nothing visible changed; perhaps an eviction."],
]);

export const NO_BLOCK = new Map([
  ["nothing_to_say", "There was nothing to say. A block comes with news, such as a loop, and after seven tool calls."],
  ["no_tools", "It has no tools and no conversation id, so it is taken for a plain chat."],
]);

export const ALERTS = new Map([
  ["repeat", "The same turn gave the same results several times running."],
  ["cycle", "A few turns went round with the same results."],
  ["failing", "The same call kept failing."],
  ["limit", "A tool has used its limit."],
  ["deadline", "Little time is left."],
  ["stale_plan", "The plan has had no update for many steps."],
  ["max_attempts", "The plan's current item has used its attempts."],
  ["violation", "A call broke a rule that is not enforced."],
  ["budget", "The budget is used up."],
  ["forged", "A tool's result held the status block's tag."],
]);

export const RULES = new Map([
  ["limits", "A call past its tool's limit."],
  ["requires", "A call before the one that it requires."],
  ["flows", "A call before its flow allowed it."],
  ["loops", "One more lap of a loop."],
  ["budget", "A call after the budget was used up."],
]);
