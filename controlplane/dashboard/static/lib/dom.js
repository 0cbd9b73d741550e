// Views are descriptions, which render() brings the page in line with. It changes only what differs, so that
// focus, selection, hover and open details outlast an update. A string only ever becomes text.

/**
 * Attributes, but for `key` (identity among siblings), `vars` (CSS variables), `value` and `on…` handlers.
 * @typedef {Record<string, any>} Props
 * @typedef {{tag: string, props: Props, children: View[]}} Description
 * @typedef {Description | HTMLElement | string | false | null | undefined | Views} View
 * @typedef {{[index: number]: View, length: number, flat: unknown}} Views
 * @typedef {{node: ChildNode, props: Props}} Rendered
 */

/** @type {WeakMap<Element, Map<string, Rendered>>} */
const rendered = new WeakMap();

/**
 * Describes an element.
 * @param {string} selector a tag and its classes, as in "p.muted.small"
 * @param {Props | null} [props]
 * @param {View[]} children
 * @returns {Description}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, props: { ...props, class: [...classes, props?.class].filter(Boolean).join(" ") || null }, children };
}

/**
 * Makes a view the content of an element. An HTMLElement in the view is placed, and otherwise left alone.
 * @param {Element} parent
 * @param {View} view
 */
export function render(parent, view) {
  const before = rendered.get(parent);
  /** @type {Map<string, Rendered>} */
  const after = new Map();
  for (const [place, child] of flatten(view, "")) {
    if (child instanceof HTMLElement) {
      after.set(place + "element", { node: child, props: {} });
    } else if (typeof child === "string") {
      const node = before?.get(place)?.node ?? document.createTextNode(child);
      if (node.nodeValue !== child) node.nodeValue = child;
      after.set(place, { node, props: {} });
    } else {
      let key = `${child.tag}:${child.props.key ?? place}`;
      while (after.has(key)) key += "+";
      const old = before?.get(key);
      const node = /** @type {HTMLElement} */ (old?.node ?? document.createElement(child.tag));
      render(node, child.children); // first, since a select needs its options to take a value
      setProps(node, old?.props ?? {}, child.props);
      after.set(key, { node, props: child.props });
    }
  }
  rendered.set(parent, after);
  arrange(parent, [...after.values()].map((r) => r.node));
}

/**
 * @param {View} view
 * @param {string} place
 * @returns {Generator<[string, Description | HTMLElement | string]>}
 */
function* flatten(view, place) {
  if (Array.isArray(view)) {
    for (const [i, child] of view.entries()) yield* flatten(child, `${place}.${i}`);
  } else if (view) {
    yield [place, /** @type {Description | HTMLElement | string} */ (view)];
  }
}

/** @param {HTMLElement} element @param {Props} old @param {Props} props */
function setProps(element, old, props) {
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (name === "vars") {
      for (const [variable, v] of Object.entries(value ?? {})) element.style.setProperty(`--${variable}`, String(v));
    } else if (name === "value" || name.startsWith("on")) {
      if (Reflect.get(element, name) !== value) Reflect.set(element, name, value);
    } else if (name !== "key" && value !== old[name]) {
      if (value == null || value === false) element.removeAttribute(name);
      else element.setAttribute(name, value === true ? "" : value);
    }
  }
}

/** @param {Element} parent @param {ChildNode[]} nodes */
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving a node would cost it the focus or the selection, so the others move around it.
    if (node === next || (node.parentNode === parent && node.contains(inUse()))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function inUse() {
  const selection = getSelection();
  return selection?.type === "Range" ? selection.anchorNode : document.activeElement;
}

/** An element that the page's template has. @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Has a screen reader say something. @param {string} text */
export const say = (text) => render(byId("spoken"), text);

/** Makes a handler that takes the value of the field. @param {(value: string) => void} use */
export const withValue = (use) => (/** @type {Event} */ e) => use(/** @type {HTMLInputElement} */ (e.target).value);

/** Makes a handler that stands in for the browser's action. @param {() => unknown} act */
export const instead = (act) => (/** @type {Event} */ e) => {
  e.preventDefault();
  act();
};

/** Makes a click handler that ignores the second click of a double click, wherever the first one landed. @param {() => unknown} act */
export const once = (act) => (/** @type {MouseEvent} */ e) => {
  if (e.detail > 1) e.preventDefault();
  else act();
};
