"use strict";
// Makes a part of the page like new HTML, and keeps the elements that it has already. So focus,
// ticked boxes and zoomed charts all last.
function patchChildren(parent, wanted) {
  const byId = new Map([...parent.children].filter((child) => child.id).map((child) => [child.id, child]));
  const nameless = [...parent.childNodes].filter((child) => !child.id);
  const children = [...wanted.childNodes].map((fresh) => {
    const known = fresh.id ? byId.get(fresh.id) : nameless[0]?.nodeName === fresh.nodeName ? nameless.shift() : undefined;
    if (known) patchNode(known, fresh);
    return known ?? fresh;
  });
  const kept = new Set(children);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  // An element loses its focus when it is moved, so its neighbours go round it.
  const anchor = children.find((child) => child.contains(document.activeElement));
  let next = null;
  for (const child of children.reverse()) {
    if (child !== anchor && (child.parentNode !== parent || child.nextSibling !== next)) parent.insertBefore(child, next);
    next = child;
  }
}

function patchNode(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches(".chart")) return node.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
  for (const { name } of [...node.attributes]) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patchChildren(node, fresh);
}

function patch(parent, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  patchChildren(parent, template.content);
}
