// Modal questions, and the message line.

import {createElement, getElement} from "./review.js";

/** Show the dialog `id`, and return the value of the button that closes it; "" for Escape. */
export function showDialog(id) {
  const dialog = getElement(id);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise(resolve => { dialog.onclose = () => resolve(dialog.returnValue); });
}

/** Ask a question, and return the key of the chosen one of `choices`, a mapping to labels; "" for Escape. */
export function askQuestion(title, text, choices) {
  getElement("question-title").textContent = title;
  getElement("question-text").textContent = text;
  getElement("question-choices").replaceChildren(...Object.entries(choices).map(([value, label], index) =>
    createElement("button", {value, className: index ? "" : "primary"}, label)));
  return showDialog("question");
}

/** Return the reason for an exclusion, or "" if the user cancels. */
export async function askExclusionReason() {
  const dialog = getElement("exclusion"), input = getElement("other-reason"), submit = getElement("submit-reason");
  input.value = "";
  submit.onclick = () => {
    submit.value = input.value.trim();
    input.focus();
    return Boolean(submit.value);
  };
  dialog.onkeydown = event => {
    const button = event.target === input ? event.key === "Enter" && submit
      : /^\d$/.test(event.key) && dialog.querySelectorAll(".reasons button")[event.key - 1];
    if (!button) return;
    event.preventDefault();
    button.click();
  };
  return showDialog("exclusion");
}

/** Show `text` in the message line; `kind` is "saved", "error" or "". `button` follows it. */
export function showMessage(text, kind = "", button = null) {
  getElement("message").className = kind;
  getElement("message").replaceChildren(createElement("span", {}, text), button ?? "");
}
