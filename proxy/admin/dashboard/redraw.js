// Replaces a page's content and keeps the reader's place. Elements are matched by their `data-key`.

export const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 4;

const keyed = (root) => new Map([...root.querySelectorAll("[data-key]")].map((each) => [each.dataset.key, each]));

/** Gives a function that scrolls the card that is being read back to where it is now, whatever has grown above it. */
function holdStill(root) {
  const top = (card) => card.getBoundingClientRect().top;
  const cards = () => [...root.querySelectorAll("section[aria-label]")];
  const inView = cards().filter((card) => card.getBoundingClientRect().bottom > 0 && top(card) < innerHeight);
  const held = scrollY > 0 && (inView.find((card) => top(card) >= 0) ?? inView[0]);
  const [scrolled, before] = [scrollY, held && top(held)];
  return () => {
    const same = held && (held.isConnected ? held : cards().find((card) => card.ariaLabel === held.ariaLabel));
    scrollTo(scrollX, same ? scrollY + top(same) - before : scrolled);
  };
}

/** A part that is given again is left alone, so a form keeps what is typed in it. */
export function redraw(root, parts, { keepsPlace }) {
  const scrollBack = holdStill(root);
  const focused = root.contains(document.activeElement) && document.activeElement;
  const before = [...keyed(root)].map(([key, each]) => [key, each.scrollTop, isAtEnd(each), each.open]);
  for (const old of [...root.children]) if (!parts.includes(old)) old.remove();
  parts.forEach((part, at) => root.children[at] === part || root.insertBefore(part, root.children[at] ?? null));

  const now = keyed(root);
  for (const [key, top, wasAtEnd, open] of keepsPlace ? before : []) {
    const same = now.get(key);
    if (open && same) same.open = true;
    same?.scrollTo(0, wasAtEnd && "follows" in same.dataset ? same.scrollHeight : top);
  }
  if (focused && !focused.isConnected) {
    const same = now.get(focused.closest("[data-key]")?.dataset.key);
    (same?.querySelector(":scope > summary") ?? same ?? root).focus({ preventScroll: true });
  }
  if (keepsPlace) scrollBack();
}
