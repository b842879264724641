// Erasing a label's conversations. It takes no notice of the list's other filters, so it counts afresh and asks first.

import { get, remove } from "./api.js";
import { button, code, el, muted } from "./dom.js";
import { counted } from "./format.js";

export async function askToErase(tenant, label, whenErased) {
  const status = el("p", { role: "status" }, "Counting…");
  const close = button("Cancel", () => dialog.close());
  const title = el("h2", { id: "erasure" }, `Erase ${label}`);
  const content = el("div", { class: "stack" }, title, status, el("div", { class: "field" }, close));
  const dialog = el("dialog", { "aria-labelledby": "erasure", onclose: () => dialog.remove() }, content);
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", () => dialog.close(), { once: true });

  async function erase(form) {
    form.remove();
    close.textContent = "Close";
    status.textContent = "Erasing…";
    status.textContent = await remove("conversations", { tenant, label }).then(
      ({ erased }) => `Erased ${counted(erased, "conversation")}.`,
      (error) => `${error.message} Some may be left, and it is safe to erase again.`,
    );
    whenErased();
  }

  try {
    const { total } = await get("conversations", { tenant, label, limit: 1 });
    const scope = `${counted(total, "conversation")} of tenant ${tenant}, whatever the period and the other filters`;
    status.textContent = `This erases ${scope}. It cannot be undone.`;
    status.after(confirmation(label, erase));
    dialog.querySelector("input").focus();
  } catch (error) {
    status.textContent = error.message;
  }
}

function confirmation(label, erase) {
  const oninput = () => (submit.disabled = typed.value.trim() !== label.trim());
  const typed = el("input", { id: "confirmation", autocomplete: "off", autocapitalize: "off", oninput });
  const submit = el("button", { class: "danger", disabled: "" }, "Erase");
  const onsubmit = (event) => {
    event.preventDefault();
    erase(event.target);
  };
  return el(
    "form",
    { class: "stack", onsubmit },
    muted("Each goes whole, with other users' turns in it. The label's own totals go too; the tenant's bill stays."),
    el("label", { for: "confirmation" }, "To confirm, type ", code(label)),
    el("div", { class: "field" }, typed, submit),
  );
}
