// A project has the same colour on every page and screen. Colours repeat, so its name must always be at hand.

const COLOURS = 10; // --series-0 and on, in base.css
let slots = new Map();

function hash(text) {
  let sum = 0;
  for (const character of text) sum = (Math.imul(sum, 31) + character.codePointAt(0)) >>> 0;
  return sum;
}

/** Where projects are many, the top of the tree is shown in their place, so its budgets are told apart too. */
export function assignColours(projects) {
  slots = new Map();
  assign(projects, new Set());
  const tops = [...new Set(projects.map((path) => path.split("/")[0]))];
  assign(tops.filter((path) => !slots.has(path)), new Set(tops.filter((path) => slots.has(path)).map((path) => slots.get(path))));
}

/** Each takes the colour that its name gives, or the next free one, so a new project seldom recolours another. */
function assign(paths, taken) {
  for (const path of [...paths].sort()) {
    if (taken.size === COLOURS) taken.clear();
    let slot = hash(path) % COLOURS;
    while (taken.has(slot)) slot = (slot + 1) % COLOURS;
    taken.add(slot);
    slots.set(path, slot);
  }
}

/** A value for CSS. */
export const colourOf = (project) => `var(--series-${slots.get(project) ?? hash(project) % COLOURS})`;
