// Dialogs and passing messages. They stand outside the page, so its updates do not touch them.

import { h, update } from "./dom.js";
import { notice, prose } from "./parts.js";

/** Opens at once. Returns { body, close, closed }: fill `body` with `update`; `closed` gives what `close` was given. */
export function dialog(title, content, { wide } = {}) {
  let result;
  const close = (value) => ((result = value), element.close());
  const body = h("div.body", content);
  const cross = h("button.quiet", { type: "button", "aria-label": "Close", onclick: () => close() }, "✕");
  const element = h("dialog", { class: wide && "wide", "aria-label": title }, h("h2", title), body, cross);
  const closed = new Promise((resolve) => (element.onclose = () => (element.remove(), resolve(result))));
  document.body.append(element);
  element.showModal();
  return { body, close, closed };
}

/**
 * Ask before acting. `act` is given the form's named fields; if it throws, the dialog stays and says why.
 * Resolves to true once it is done, or to undefined if the user backs out.
 */
export function confirm({ title, body, action, act, danger, back = "Cancel" }) {
  const problem = h("div", { role: "alert" });
  const go = h("button", { type: "submit", class: danger ? "danger" : "primary" }, action);
  const onsubmit = async (event) => {
    event.preventDefault();
    go.disabled = true;
    try {
      await act(Object.fromEntries(new FormData(event.currentTarget)));
      close(true);
    } catch (error) {
      update(problem, notice("bad", prose(error.message)));
      go.disabled = false;
    }
  };
  const buttons = h("div.actions", h("button", { type: "button", onclick: () => close() }, back), go);
  const { close, closed } = dialog(title, h("form.stack", { onsubmit }, body, problem, buttons));
  return closed;
}

export function toast(text) {
  const element = h("div", text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), 5000);
}
