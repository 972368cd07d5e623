// Highlights every element that is related to the hovered or focused one.

export class Highlighter {
  constructor(root) {
    this.root = root;
    this.related = new Map();
    const findRegistered = (target) => target?.closest?.("[data-key]:not(g)");
    const getFocused = () => findRegistered(root.querySelector(":focus-visible"));
    root.addEventListener("pointerover", ({ target }) => this.highlight(findRegistered(target) ?? getFocused()));
    root.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || this.highlight(getFocused()));
    root.addEventListener("focusin", ({ target }) => this.highlight(findRegistered(target)));
    root.addEventListener("focusout", () => this.highlight(null));
  }

  /** Associate `element` with `key`. Highlighting `key` also highlights the keys in `related`. */
  register(element, key, related) {
    element.dataset.key = key;
    if (related) this.related.set(key, related);
    return element;
  }

  highlight(source) {
    const key = source?.dataset.key;
    this.root.classList.toggle("has-highlight", Boolean(source));
    this.setClass("highlighted", source ? [key, ...(this.related.get(key) ?? [])] : []);
  }

  /** Add the class `name` to the elements of `keys`, and remove it from all others. */
  setClass(name, keys) {
    for (const element of this.root.querySelectorAll("[data-key]")) {
      element.classList.toggle(name, keys.includes(element.dataset.key));
    }
  }
}
