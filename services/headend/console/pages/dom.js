// Elements are built from values and never parsed from text, so nothing that a user wrote can become markup.

const EVENTS = ["onclick", "oninput", "onsubmit"];

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const isAttributes = (value) => value?.constructor === Object;

/** `h("a.quiet", {href}, "text")`. A child that is false, null or empty is left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = isAttributes(children[0]) ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENTS.includes(name) || name === "value") element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...present(children));
  return element;
}

/**
 * Makes `parent` hold `children`, touching only what differs, so that focus, selection and scrolling outlive an update.
 * An element with a `data-key` stays itself when its siblings come and go.
 */
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const old = Map.groupBy([...parent.childNodes], keyOf);
  const pairs = wanted.map((node) => [old.get(keyOf(node))?.shift(), node]);
  for (const left of old.values()) left.forEach((node) => node.remove());
  pairs.forEach(([kept, node], index) => {
    if (kept) update(kept, node);
    if (parent.childNodes[index] !== (kept ?? node))
      parent.insertBefore(kept ?? node, parent.childNodes[index] ?? null);
  });
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function update(kept, node) {
  if (kept instanceof Text) {
    if (kept.data !== node.data) kept.data = node.data;
    return;
  }
  for (const name of new Set([...kept.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === kept.getAttribute(name)) continue;
    if (name === "style") kept.style.cssText = node.style.cssText;
    else if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
  }
  for (const name of EVENTS) kept[name] = node[name];
  const { value, checked } = node; // a select loses its value with its options
  show(kept, [...node.childNodes]);
  if (kept.type === "checkbox") kept.checked = checked;
  else if (kept.matches("input:not([type=file]), select, textarea") && kept.value !== value) kept.value = value;
}
