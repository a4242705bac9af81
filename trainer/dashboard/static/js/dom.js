// Builds elements. Strings only ever become text nodes, so no name can turn into markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** `h("p.muted", {title}, ...children)`. Children that are false or null are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** An element that is redrawn only when its data changes. */
export function region(selector, draw) {
  const element = h(selector);
  let shown;
  element.show = (...data) => {
    if (shown !== (shown = JSON.stringify(data))) put(element, draw(...data));
  };
  return element;
}

/** Formats a sentence from the server, with its `commands` set as code. */
export function prose(text) {
  const pieces = (text.charAt(0).toUpperCase() + text.slice(1)).split("`");
  const ending = /[.!?]$/.test(text) ? "" : ".";
  return [pieces.map((piece, n) => (n % 2 ? h("code", null, piece) : piece)), ending];
}
