// Builds the page's parts. Keys and names come from users, and reach it only as text nodes.

/** @typedef {Node | string} Content */

/** Longer text may break within a word. */
const LONGEST_WORD = 24;

/** @type {(id: string) => Element} */
const byId = (id) => document.getElementById(id);

/** @type {(tag: string, style: string, ...content: Content[]) => HTMLElement} */
function element(tag, style, ...content) {
  const made = document.createElement(tag);
  if (style) made.className = style;
  made.append(...content);
  return made;
}

/** @type {(made: Element, attributes: Object) => Element} */
function having(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** @type {(tag: string, style: string, text: string) => HTMLElement} */
const named = (tag, style, text) => element(tag, text.length > LONGEST_WORD ? `${style} long` : style, text);
/** @type {(text: string, style: string) => HTMLElement} */
const pill = (text, style) => named("span", `pill ${style}`, text);
/** @type {(text: string) => HTMLElement} */
const code = (text) => named("code", "", text);
/** @type {(text: string) => HTMLElement} */
const small = (text) => element("small", "", text);
/** @type {(...content: Content[]) => HTMLElement} */
const group = (...content) => element("span", "", ...content);

/** @type {(text: string, share: number, style: string) => HTMLElement} */
function withBar(text, share, style) {
  const filled = having(group(), { style: `width: ${100 * share}%` });
  return group(text, element("span", `bar ${style}`, filled));
}

/** The first `texts` columns hold text, and the others numbers, or null where a row has none. A
 * row's key says which row of the last drawing it is. `empty` stands for a table without rows.
 * @type {(heads: string[], texts: number, rows: {key: string, cells: ?Content[]}[], empty: string) => HTMLElement} */
function table(heads, texts, rows, empty) {
  if (!rows.length) return element("p", "faint", empty);
  const style = (at) => (at < texts ? "text" : "");
  const cell = (content, at) =>
    having(element("td", content == null ? "absent" : style(at), content ?? NONE), { "data-head": heads[at] });
  return element("table", "",
    element("thead", "", element("tr", "", ...heads.map((head, at) => element("th", style(at), head)))),
    element("tbody", "", ...rows.map(({ key, cells }) => Object.assign(element("tr", "", ...cells.map(cell)), { key }))));
}

/** @type {(parent: Element, ...content: Content[]) => void} */
const show = (parent, ...content) => patch(parent, [...group(...content).childNodes]);

/** Makes the children of `parent` like `wanted`. What has not changed stays in place, so a reader
 * can select and copy a key while the figures around it move.
 * @type {(parent: Element, wanted: Node[]) => void} */
function patch(parent, wanted) {
  const unused = [...parent.childNodes];
  const children = wanted.map((next) => {
    const at = unused.findIndex((old) => old.nodeName === next.nodeName && old.key === next.key);
    return at < 0 ? next : update(unused.splice(at, 1)[0], next);
  });
  for (const old of unused) old.remove();
  if (!children.length) return;

  // A node that moves loses its selection, so the others move around that one.
  const selected = getSelection().anchorNode;
  const fixed = Math.max(0, children.findIndex((child) => child.contains(selected)));
  if (children[fixed].parentNode !== parent) parent.prepend(children[fixed]);
  for (let at = fixed - 1; at >= 0; at--) {
    if (children[at].nextSibling !== children[at + 1]) children[at + 1].before(children[at]);
  }
  for (let at = fixed + 1; at < children.length; at++) {
    if (children[at].previousSibling !== children[at - 1]) children[at - 1].after(children[at]);
  }
}

/** @type {(old: Node, next: Node) => Node} */
function update(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, [...next.childNodes]);
  return old;
}
