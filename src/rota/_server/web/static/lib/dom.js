// Building and updating elements. A string only ever becomes text, never markup.

const SVG = "http://www.w3.org/2000/svg";
const given = new WeakMap(); // for each element built here: its key, handlers and so on
const standIns = new Map(); // from each to the kept element that it stands for, until the next update

/**
 * h("a.button.primary", { href: "#/queue", onclick }, "text", [more, null, false])
 * The attributes may be left out. One that is null or false is not set. Special ones:
 *   key      tells siblings apart, so that `update` moves a row and does not rewrite it
 *   keep     `update` leaves this element and all within it alone. It may be made once, and given to every render
 *   style    an object, like { width: "40%", "--colour": "red" }
 *   on…      a handler. An update keeps the old element, so reach it by event.currentTarget
 *   value, checked   of a field. An update sets them only when they differ from those given last time
 */
export const h = (tag, ...rest) => build((name) => document.createElement(name), tag, rest);
export const svg = (tag, ...rest) => build((name) => document.createElementNS(SVG, name), tag, rest);

function build(create, tag, children) {
  const [name, ...classes] = tag.split(".");
  const element = create(name || "div");
  const first = children[0] && Object.getPrototypeOf(children[0]) === Object.prototype ? children.shift() : {};
  const { key, keep, style, class: more, ...attributes } = first;
  const own = { key, keep, handlers: {}, state: {} };
  const isField = element.matches("input, select, textarea");
  if (more) classes.push(more);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [property, value] of Object.entries(style ?? {})) element.style.setProperty(property, value);
  for (const [attribute, value] of Object.entries(attributes)) {
    if (attribute.startsWith("on")) element[attribute] = own.handlers[attribute] = value || null;
    else if (isField && (attribute === "value" || attribute === "checked")) own.state[attribute] = value ?? "";
    else if (attribute.startsWith("aria-") && value != null) element.setAttribute(attribute, value);
    else if (value != null && value !== false) element.setAttribute(attribute, value === true ? "" : value);
  }
  element.append(...nodes(children).map(unlessInPage));
  Object.assign(element, own.state);
  given.set(element, own);
  return element;
}

function nodes(children) {
  return [children]
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/** Taking an element out of the page, even for a moment, would lose its scrolling and selection. */
function unlessInPage(node) {
  if (!node.isConnected || !given.get(node)?.keep) return node;
  const standIn = document.createComment("");
  standIns.set(standIn, node);
  return standIn;
}

/** Make `parent` hold these, changing only what differs: focus, scrolling, selection and typing all survive. */
export function update(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodes(children));
  for (const [standIn, kept] of standIns) if (standIn.isConnected) standIn.replaceWith(kept); // its parent is new
  queueMicrotask(() => standIns.clear()); // not at once, as this may be an update within a render
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true }); // it moved
}

const identity = (node) => `${node.nodeName} ${given.get(node)?.key ?? node.classList?.[0] ?? ""}`;

function reconcile(parent, wanted) {
  const present = new Set(parent.childNodes), reused = new Set(wanted);
  const spare = new Map();
  for (const node of [...present].reverse()) {
    if (reused.has(node)) continue;
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const kept = wanted.map((node) => {
    const old = present.has(node) ? null : spare.get(identity(node))?.pop();
    return old ? patch(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return old;
  }
  const before = given.get(old), after = given.get(fresh);
  if (before?.keep && after?.keep) return old;
  patchAttributes(old, fresh);
  reconcile(old, [...fresh.childNodes].map((node) => standIns.get(node) ?? node));
  for (const name of Object.keys({ ...before?.handlers, ...after?.handlers })) old[name] = after?.handlers[name] ?? null;
  for (const [name, value] of Object.entries(after?.state ?? {})) {
    const isTyping = old === document.activeElement && name === "value" && old.value !== String(before?.state.value);
    if (value !== before?.state[name] && !isTyping) old[name] = value;
  }
  given.set(old, after);
  return old;
}

function patchAttributes(old, fresh) {
  const isUsers = (name) => name === "open" && old.matches("details, dialog");
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && !isUsers(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (isUsers(name) || old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the content policy forbids setting it as an attribute
    else old.setAttribute(name, value);
  }
}

export function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name.replace(/[^\w.-]+/g, "-") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function isSelected(text) {
  const selection = getSelection();
  return selection.type === "Range" && (selection.anchorNode === text || selection.focusNode === text);
}
