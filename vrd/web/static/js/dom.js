// DOM helpers. Strings always become text nodes, so stored data is never parsed as markup.

/** Hyperscript: `h("a.chip", {href, onclick, style: {top: "1px"}}, ...children)`. Skips false and null values. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const isSvg = ["svg", "g", "path"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const formatNumber = (value) => value.toLocaleString("en");
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
export const getFileName = (path) => path.split(/[/\\]/).pop();
