// Replaces a page's content and keeps the reader's place. Elements are matched by their `data-key`.

export const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 4;

const keyed = (root) => new Map([...root.querySelectorAll("[data-key]")].map((each) => [each.dataset.key, each]));

/** A part that is given again is left alone, so a form keeps what is typed in it. */
export function redraw(root, parts, { keepsPlace }) {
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
}
