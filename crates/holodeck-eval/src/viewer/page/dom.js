// Building elements. Text reaches the page only through `fill`, as text nodes.

/** Characters that are invisible, or that reorder the text around them. */
// eslint-disable-next-line no-control-regex
const STEERING = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const LONG_TEXT = 3000;

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

/** @param {string} text */
export function spellOut(text) {
  return text.replace(STEERING, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/**
 * Replaces the children of `parent`.
 * @template {Element} T
 * @param {T} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child) parent.append(typeof child === "string" ? spellOut(child) : child);
  };
  parent.replaceChildren();
  add(children);
  return parent;
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Attributes} attributes
 */
function configure(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    // The content security policy refuses the attribute, and allows the property.
    else if (name === "style") element.style.cssText = String(value);
    else if (value !== false && value != null) element.setAttribute(name, spellOut(String(value)));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes | string} attributes A string is the class.
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const all = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return fill(configure(document.createElement(tag), all), children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return fill(configure(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);
}

/**
 * A block of text. The end of a long one is laid out only on request.
 * @param {string} text
 * @param {string} [style]
 */
export function prose(text, style = "") {
  const block = h("div", `prose ${style}`, text.slice(0, LONG_TEXT) || h("i", "muted", "empty"));
  if (text.length > LONG_TEXT) {
    const label = `Show all ${text.length.toLocaleString("en")} characters`;
    block.append("… ", h("button", { class: "more", onclick: () => fill(block, text) }, label));
  }
  return block;
}

/**
 * The first `step` of `items`, and a button for the next.
 * @template T
 * @param {T[]} items
 * @param {number} step
 * @param {(item: T, index: number) => Element} show
 * @param {number} [start]
 * @returns {Element[]}
 */
export function some(items, step, show, start = 0) {
  const shown = items.slice(start, start + step).map((item, index) => show(item, start + index));
  const left = items.length - start - step;
  if (left <= 0) return shown;
  const button = h("button", "more", `Show more (${left.toLocaleString("en")} left)`);
  button.addEventListener("click", () => button.replaceWith(...some(items, step, show, start + step)));
  return [...shown, button];
}

/**
 * A disclosure whose content is built when it is first opened.
 * @param {string} style
 * @param {Child} summary
 * @param {() => Child} content
 */
export function disclosure(style, summary, content) {
  const details = h("details", style, h("summary", "", summary));
  details.addEventListener("toggle", () => details.append(h("div", "disclosed", content())), { once: true });
  return details;
}

/**
 * Marks `words` wherever they are shown in `root`, in browsers that can.
 * @param {Element} root
 * @param {string[]} words In lower case.
 */
export function highlight(root, words) {
  if (!("highlights" in CSS)) return;
  const found = new Highlight();
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node && found.size < 500; node = walker.nextNode()) {
    const text = node.nodeValue?.toLowerCase() ?? "";
    for (const word of text.length === node.nodeValue?.length ? words : []) {
      for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + word.length)) {
        found.add(new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset: at + word.length }));
      }
    }
  }
  CSS.highlights.set("found", found);
}
