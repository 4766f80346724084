// Every element is built here, and strings only ever become text nodes or attribute values.

function build(element, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** h("a.button.primary", {href}, "text", child) */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return build(element, properties, children);
}

export function svg(tag, properties, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const shown = new WeakMap();

/** Redraws only when `data` changed, so that polling never steals a click, focus or selection. */
export function update(element, data, draw) {
  const state = JSON.stringify(data);
  if (shown.get(element) === state) return;
  shown.set(element, state);
  fill(element, draw(data));
}

export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", null, text);
export const empty = (...text) => h("p.empty", null, text);
export const field = (label, input, hint) => h("label", null, label, input, hint && h("small", null, hint));
export const row = (...cells) => h("tr", null, cells.map((cell) => h("td", null, cell)));

export function table(headings, rows) {
  const head = h("thead", null, h("tr", null, headings.map((text) => h("th", null, text))));
  return h("div.scroll", null, h("table", null, head, h("tbody", null, rows)));
}

export function select(name, choices, value) {
  const options = choices.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  return h("select", { name }, options);
}

export function tags(metadata) {
  const pairs = Object.entries(metadata ?? {});
  return h("span.tags", null, pairs.map(([key, value]) => h("span", null, h("i", null, key), value)));
}

export function toast(...content) {
  const area = document.querySelector("#toasts");
  const note = h("div.toast", null, content);
  area.append(note);
  if (area.children.length > 3) area.firstChild.remove();
  setTimeout(() => note.remove(), 7000);
}

/** A modal form. It stays open, with the message, if `submit` throws. */
export function dialog(title, body, action, submit) {
  const problem = h("p.notice.bad", { role: "alert", hidden: true });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await submit(new FormData(event.target));
      box.close();
    } catch (error) {
      fill(problem, error.message).hidden = false;
    }
  };
  const cancel = h("button", { type: "button", onclick: () => box.close() }, "Cancel");
  const buttons = h("div.buttons", null, cancel, h("button.primary", null, action));
  const form = h("form", { onsubmit }, h("h2", null, title), body, problem, buttons);
  const box = h("dialog", { onclose: () => box.remove() }, form);
  document.body.append(box);
  box.showModal();
}

export function dropZone(title, hint, inputProperties, receive) {
  const onchange = () => {
    receive([...input.files]);
    input.value = "";
  };
  const input = h("input", { type: "file", onchange, ...inputProperties });
  const hover = (over) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", over);
  };
  const ondrop = (event) => {
    hover(false)(event);
    receive([...event.dataTransfer.files]);
  };
  const handlers = { ondragover: hover(true), ondragleave: hover(false), ondrop };
  const zone = h("label.drop", handlers, h("strong", null, title), h("small", null, hint), input);
  return zone;
}
