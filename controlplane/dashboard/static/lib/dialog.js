// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and gives the focus back.
import { messageOf } from "./api.js";
import { h, instead, once, render } from "./dom.js";
import { sentence } from "./format.js";
import { refresh } from "./page.js";
import { notice } from "./parts.js";

/** @import { View } from "./dom.js" */

export class Dialog {
  element = document.createElement("dialog");
  #title;
  #view;

  /** @param {string} title @param {() => View} view */
  constructor(title, view) {
    this.#title = title;
    this.#view = view;
    this.element.ariaLabel = title;
    this.element.onclose = () => this.element.remove();
  }

  open() {
    this.draw();
    document.body.append(this.element);
    this.element.showModal();
  }

  draw() {
    render(this.element, [h("h2", null, this.#title), this.#view()]);
  }

  /** @param {string} text @param {object} [props] */
  closer(text, props) {
    return h("button", { type: "button", onclick: once(() => this.element.close()), ...props }, text);
  }
}

/** What a `run` gives if it was only a first step. */
export const stayOpen = Symbol();

/**
 * Asks before something that cannot be undone, unless it is `mild`. With `consent`, a box with that text has to be
 * ticked. A body with fields is a function, which is given the means to draw itself again. `runAtOnce` takes a first step unasked.
 * @param {{title: string, body: View | ((draw: () => void) => View), action: string | (() => string), mild?: boolean, consent?: string,
 *   runAtOnce?: boolean, run: () => Promise<unknown>}} question
 */
export function confirmThen({ title, body, action, mild, consent, runAtOnce, run }) {
  let [busy, problem] = [false, ""];
  const submit = async () => {
    if (busy) return;
    [busy, problem] = [true, ""];
    dialog.draw();
    try {
      if ((await run()) === stayOpen) {
        busy = false;
        dialog.draw();
        return dialog.element.scrollTo(0, dialog.element.scrollHeight); // on a phone, what the step showed is below the fields
      }
      dialog.element.close();
    } catch (error) {
      [busy, problem] = [false, sentence(messageOf(error))];
      dialog.draw();
      if (!dialog.element.open) dialog.open(); // closed while it ran, but a failure has to be seen
    }
    refresh();
  };
  const dialog = new Dialog(title, () => h("form.stack", { onsubmit: instead(submit) },
    typeof body === "function" ? body(() => dialog.draw()) : body,
    consent && h("label.check", null, h("input", { type: "checkbox", required: true }), consent),
    h("div", { role: "alert" }, problem && notice("critical", problem)),
    h("div.buttons", null,
      dialog.closer(busy ? "Close" : "Cancel", { autofocus: true }),
      h("button", { class: mild ? "primary" : "danger", "aria-disabled": String(busy), onclick: once(() => {}) },
        busy ? "Working…" : typeof action === "function" ? action() : action))));
  dialog.open();
  if (runAtOnce) submit();
}
