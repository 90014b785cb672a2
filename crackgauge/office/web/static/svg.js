// SVG geometry that the maps, the strip charts and the road image share.

export function clamp(value, min, max) {
  return Math.max(min, Math.min(max, value));
}

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function appendElement(parent, name, attributes) {
  return parent.appendChild(setAttributes(document.createElementNS("http://www.w3.org/2000/svg", name), attributes));
}

export function toSvgPoint(svg, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
}

export function readNumbers(element, ...names) {
  return names.map((name) => Number(element.dataset[name]));
}

/** Make the children of `layer` the images in `tiles`, a Map of attributes by URL. Loaded images are reused. */
export function updateImages(layer, tiles) {
  const images = new Map([...layer.children].map((image) => [image.getAttribute("href"), image]));
  for (const [href, image] of images) if (!tiles.has(href)) image.remove();
  for (const [href, attributes] of tiles) setAttributes(images.get(href) ?? appendElement(layer, "image", { href }), attributes);
}

/** Return the chainage at a pointer event on a strip chart. */
export function getStripChainageM(chart, event) {
  const [left, right, fromM, toM] = readNumbers(chart, "left", "right", "fromM", "toM");
  return fromM + clamp((toSvgPoint(chart, event).x - left) / (right - left), 0, 1) * (toM - fromM);
}
