// The one tooltip.

import { update } from "./dom.js";

const GAP = 14;

/** Beside a point of the window. */
export function showTip(x, y, ...content) {
  const tip = document.getElementById("tip");
  update(tip, content);
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${Math.max(4, x + GAP + width < innerWidth ? x + GAP : x - GAP - width)}px`;
  tip.style.top = `${Math.max(4, Math.min(y + GAP, innerHeight - height - 4))}px`;
}

export function hideTip() {
  document.getElementById("tip").hidden = true;
}

/** Attributes that give an element a tooltip, by pointer or by keyboard: h("a", { ...tip(() => "text") }). */
export function tip(content) {
  const onfocus = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    showTip(box.left, box.bottom - GAP / 2, content());
  };
  const onpointermove = (event) => showTip(event.clientX, event.clientY, content());
  return { onfocus, onpointermove, onblur: hideTip, onpointerleave: hideTip };
}
