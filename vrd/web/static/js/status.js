// Loading, empty and error states.
import { setChildren, h } from "./dom.js";

const pending = new Set();

/** Render the backtick-quoted parts of `text` as code. */
export const renderInlineCode = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

export const renderNotice = (title, text, ...children) =>
  h("div.notice", {}, h("h2", {}, title), h("p", {}, renderInlineCode(text)), children);

export function announceStatus(text) {
  document.getElementById("announcements").textContent = text;
}

/** A container that shows a spinner, then the result of the async `loadContent` or its error. */
export function renderAsync(loadContent, { waiting = "Loading…", failed = "The request failed" } = {}) {
  const container = h("div.stack");
  async function renderContent() {
    setChildren(container, h("p.loading", { role: "status" }, waiting));
    try {
      setChildren(container, await loadContent());
    } catch (error) {
      const message = h("p", {}, renderInlineCode(error.message.replace(/^[a-z]+\b(?= )/, (word) => capitalize(word))));
      const retryButton = h("button", { type: "button", onclick: renderContent }, "Try again");
      setChildren(container, h("div.notice.failure", { role: "alert" }, h("h2", {}, failed), message, retryButton));
    }
  }
  const loading = renderContent().finally(() => pending.delete(loading));
  pending.add(loading);
  return container;
}

/** Resolves once every `renderAsync` container has loaded, including nested ones. */
export async function waitForPendingContent() {
  while (pending.size) await Promise.all(pending);
}

const capitalize = (word) => word[0].toUpperCase() + word.slice(1);
