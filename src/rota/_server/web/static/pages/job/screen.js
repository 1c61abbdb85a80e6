// Shows a program's output much as a terminal would: colours, and lines that redraw themselves. All else is dropped.

import { h } from "../../lib/dom.js";

const LONGEST_LINE = 5000; // characters; a longer one is broken
const LONGEST_ESCAPE = 2000;
// A control sequence; a string such as a title or link; any other escape; or one control character but a tab.
const CONTROL = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|[\x00-\x08\x0a-\x1f\x7f]/g;
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)$/;
const FLAGS = { 1: ["bold", true], 2: ["dim", true], 3: ["italic", true], 4: ["underline", true], 23: ["italic", false], 24: ["underline", false] };

const newLine = () => ({ runs: [], length: 0, element: null });

export class Screen {
  #decoder = new TextDecoder();
  #unfinished = "";
  #lines = [newLine()];
  #row = 0;
  #returned = false; // what comes next replaces the line
  #pen = {};
  #changed = new Set();
  lostLines = false; // some have gone off the top

  constructor(element, mostLines) {
    this.element = element;
    this.mostLines = mostLines;
    element.replaceChildren();
  }

  write(bytes) {
    let text = this.#unfinished + this.#decoder.decode(bytes, { stream: true }), from = 0;
    this.#unfinished = text.slice(-LONGEST_ESCAPE).match(UNFINISHED)?.[0] ?? "";
    text = text.slice(0, text.length - this.#unfinished.length);
    for (const found of text.matchAll(CONTROL)) {
      this.#print(text.slice(from, found.index));
      this.#obey(found);
      from = found.index + found[0].length;
    }
    this.#print(text.slice(from));
    this.#draw();
  }

  #edit() {
    const line = this.#lines[this.#row];
    this.#changed.add(line);
    if (this.#returned) Object.assign(line, { runs: [], length: 0 });
    this.#returned = false;
    return line;
  }

  #print(text) {
    while (text) {
      const line = this.#edit(), part = text.slice(0, LONGEST_LINE - line.length), last = line.runs.at(-1);
      if (last?.pen === this.#pen) last.text += part;
      else line.runs.push({ pen: this.#pen, text: part });
      line.length += part.length;
      if ((text = text.slice(part.length))) this.#feed();
    }
  }

  #feed() {
    if (++this.#row === this.#lines.length) this.#lines.push(newLine());
    this.#returned = true;
  }

  #obey([whole, numbers, command]) {
    if (whole === "\n") this.#feed();
    else if (whole === "\r" || command === "G") this.#returned = true;
    else if (whole === "\b") this.#backspace();
    else if (command === "m") this.#pen = restyled(this.#pen, numbers.split(/[;:]/).map(Number));
    else if (command === "A" || command === "F") [this.#row, this.#returned] = [Math.max(0, this.#row - (Number(numbers) || 1)), true];
    else if (command === "K" && (this.#returned ||= numbers === "2")) this.#edit();
  }

  #backspace() {
    if (this.#returned) return;
    const line = this.#edit(), last = line.runs.findLast((run) => run.text);
    if (last) [last.text, line.length] = [last.text.slice(0, -1), line.length - 1];
  }

  #draw() {
    const gone = this.#lines.splice(0, Math.max(0, this.#lines.length - this.mostLines));
    for (const line of gone) line.element?.remove();
    this.lostLines ||= gone.length > 0;
    this.#row = Math.max(0, this.#row - gone.length);
    const added = document.createDocumentFragment();
    for (const line of this.#lines) {
      line.element ??= added.appendChild(document.createElement("div"));
      if (this.#changed.has(line)) line.element.replaceChildren(...line.runs.map(drawRun));
    }
    this.element.append(added);
    this.#changed.clear();
  }
}

function drawRun({ pen: { colour, ...flags }, text }) {
  const classes = Object.keys(flags).filter((flag) => flags[flag]).join(" ");
  return colour || classes ? h("span", { class: classes, style: colour && { color: colour } }, text) : text;
}

/** Backgrounds are left out, so that no text can be made unreadable. */
function restyled(old, codes) {
  let pen = { ...old };
  while (codes.length) {
    const code = codes.shift();
    if (code === 0) pen = {};
    else if (code in FLAGS) pen[FLAGS[code][0]] = FLAGS[code][1];
    else if (code === 22) pen.bold = pen.dim = false;
    else if (code === 39) pen.colour = null;
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) pen.colour = `var(--ansi-${code % 10})`;
    else if (code === 38 || code === 48) {
      const colour = codes.shift() === 5 ? indexed(codes.shift()) : lightened(codes.splice(0, 3));
      if (code === 38) pen.colour = colour;
    }
  }
  return pen;
}

function indexed(index) {
  if (index < 16) return `var(--ansi-${index % 8})`;
  if (index >= 232) return lightened(Array(3).fill(8 + 10 * (index - 232)));
  return lightened([36, 6, 1].map((unit) => 51 * (Math.floor((index - 16) / unit) % 6)));
}

const lightened = (parts) => `rgb(${parts.map((part) => 90 + 0.65 * part).join(" ")})`;
