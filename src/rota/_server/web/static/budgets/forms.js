// Each thing that a manager or a researcher can do to a budget, as a form.

import { get, post } from "../lib/api.js";
import { confirm, toast } from "../lib/dialog.js";
import { h, saveFile, update } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge, field, select, table } from "../lib/parts.js";
import { isWithin, nameOf, parentOf } from "../lib/paths.js";
import { childrenOf, part } from "./common.js";
import { dateFields, propose, readDates } from "./proposal.js";

const ROUNDING = 0.0016; // as on the server, so that three times 33.3% is the whole

const rounded = (value) => String(Number(value.toFixed(2)));
const names = (text) => text.split(/[\s,]+/).filter(Boolean);
const amount = (name, value, more) => h("input.amount", { type: "number", name, value, min: 0, step: "any", required: true, ...more });

/** The ways to enter a share of `whole`, which is a budget's path, or "" for the cluster. */
function unitsOf(whole) {
  return [
    { name: "parent", label: `% of ${whole || "the cluster"}`, read: (portion) => 100 * portion.of_parent, write: (text) => `${text}%` },
    whole && { name: "cluster", label: "% of the cluster", read: (portion) => 100 * portion.of_cluster, write: (text) => `${text}% of cluster` },
    { name: "hours", label: "GPU-hours a week", read: (portion) => portion.gpu_hours_a_week, write: (text) => `${text}h` },
    { name: "weight", label: "relative to the others", read: (portion) => portion.weight, write: Number },
  ].filter(Boolean);
}

const unitChoice = (units, onchoose) =>
  select(units.map((unit) => [unit.name, unit.label]), "parent", (name) => onchoose(units.find((unit) => unit.name === name)), { name: "unit", "aria-label": "Unit" });
const chosenUnit = (units, values) => units.find((unit) => unit.name === values.get("unit"));
const portionText = (portion) => `${part(portion.of_cluster)} of the cluster, or ${number(portion.gpu_hours_a_week)} GPU-hours a week`;

/** A number and its unit. `read` gives the share as the server takes it, or null if it was left empty. */
function shareField(label, whole, now, { required = true, hint } = {}) {
  const units = unitsOf(whole), isFilled = now && required;
  const input = amount("share", isFilled ? rounded(units[0].read(now)) : "", { required, "aria-label": label, autofocus: Boolean(now) });
  const onchoose = (unit) => isFilled && (input.value = rounded(unit.read(now)));
  return {
    element: field(label, h("div.share", input, unitChoice(units, onchoose)), hint ?? (now && `It is now ${portionText(now)}.`)),
    read: (values) => (values.get("share") === "" ? null : chosenUnit(units, values).write(Number(values.get("share")))),
  };
}

/**
 * Several shares in one unit. `rows` are [{ name, portion }]; `read` gives [name, share] for those that were typed.
 * The others follow, as they will on the server.
 */
function sharesTable(title, whole, rows) {
  const units = unitsOf(whole), typed = new Set(), total = h("p", { "aria-live": "polite" });
  let unit = units[0];
  const sum = (some, read) => some.reduce((all, each) => all + read(each), 0);
  const present = (row) => unit.read(row.portion), entered = (row) => Number(inputs.get(row).value);
  const inputOf = (row) => amount(null, "", { "aria-label": `Share of ${row.name}`, oninput: () => (typed.add(row), follow()), autofocus: row === rows[0] });
  const inputs = new Map(rows.map((row) => [row, inputOf(row)]));

  function follow() {
    const others = rows.filter((row) => !typed.has(row)), there = sum(rows, present), left = there - sum([...typed], entered);
    const isRelative = unit.name === "weight", theirs = sum(others, present);
    for (const row of others) inputs.get(row).value = rounded(present(row) * (isRelative || !theirs ? 1 : Math.max(0, left) / theirs));
    const isOff = !isRelative && (theirs ? -left : Math.abs(left)) > ROUNDING * there;
    update(total, isOff && badge(`These add up to ${number(there - left, 2)}, and there is ${number(there, 2)} to share.`, "warn"));
  }

  const columns = [
    { title, class: "wide", cell: (row) => row.name },
    { title: "Now", class: "number muted optional", cell: ({ portion }) => `${part(portion.of_parent)} · ${number(portion.gpu_hours_a_week)} GPU-hours a week` },
    { title: unitChoice(units, (chosen) => ((unit = chosen), typed.clear(), follow())), class: "number", cell: (row) => inputs.get(row) },
  ];
  const read = () => {
    if (!typed.size) throw new Error("No share was changed.");
    return [...typed].map((row) => [row.name, unit.write(entered(row))]);
  };
  follow();
  return { element: [table(columns, rows), total, h("p.muted", "Those that you leave alone share what is left, in proportion.")], read };
}

export function resize(page, branch) {
  const share = shareField("Share", parentOf(branch.path), branch.portion);
  const about = "The budgets beside it share what is left, in the proportions that they have now.";
  const read = (values) => ({ edits: [{ path: branch.path, share: share.read(values) }] });
  propose(page, { title: `Change the share of ${branch.path}`, about, fields: share.element, dated: true, read });
}

export function divide(page, tree, path) {
  const shares = sharesTable("Budget", path, childrenOf(tree, path).map((each) => ({ name: each.path, portion: each.portion })));
  const read = () => ({ edits: shares.read().map(([child, share]) => ({ path: child, share })) });
  propose(page, { title: `Divide ${path || "the cluster"}`, fields: shares.element, dated: true, read });
}

export function shareAmongMembers(page, branch) {
  const shares = sharesTable("Member", branch.path, branch.users.map(({ user, portion }) => ({ name: user, portion })));
  const about = "These decide who goes first within the project, while several members have work waiting.";
  const read = () => ({ edits: [{ path: branch.path, user_shares: Object.fromEntries(shares.read()) }] });
  propose(page, { title: `Members' shares in ${branch.path}`, about, fields: shares.element, dated: true, read });
}

export function create(page, path) {
  const share = shareField("Share", path, null, { hint: "The budgets beside it give way, in proportion." });
  const fields = [
    field("Name", h("input", { name: "name", required: true, autofocus: true, autocomplete: "off" })),
    share.element,
    h("div.pair", peopleField("Managers", "managers", []), peopleField("Members", "members", [])),
    knownUsers(),
  ];
  const read = (values) => {
    const people = { add_managers: names(values.get("managers")), add_members: names(values.get("members")) };
    return { edits: [{ path: [path, values.get("name").trim()].filter(Boolean).join("/"), action: "create", share: share.read(values), ...people }] };
  };
  propose(page, { title: `New budget in ${path || "the cluster"}`, fields, dated: true, read, action: "Create it" });
}

export function closeBudget(page, { path }) {
  const about = "Its share goes to the budgets beside it, and it takes no new jobs. Its history is kept, and it can be reopened.";
  const read = () => ({ edits: [{ path, action: "close" }] });
  propose(page, { title: `Close ${path}`, about, fields: [], dated: true, read, action: "Close it", danger: true });
}

export function reopen(page, { path }) {
  propose(page, { title: `Reopen ${path}`, read: () => ({ edits: [{ path, action: "reopen" }] }), action: "Reopen it" });
}

const peopleField = (label, name, present) =>
  field(label, h("input", { name, value: present.join(", "), autocomplete: "off", spellcheck: "false" }), "User names, with commas between.");

function knownUsers() {
  const list = h("p.muted"), most = 40;
  const show = ({ users }) => update(list, "Users: ", users.slice(0, most).map((user) => user.name).join(", "), users.length > most && ", and more");
  get("/users").then(show, () => {}); // only a help; the server checks each name
  return list;
}

export function namePeople(page, branch) {
  const roles = [branch.may_resize && ["Managers", "managers"], branch.may_divide && branch.is_project && ["Members", "members"]].filter(Boolean);
  const read = (values) => {
    const edit = { path: branch.path };
    for (const [, role] of roles) {
      const wanted = names(values.get(role));
      edit[`add_${role}`] = wanted.filter((name) => !branch[role].includes(name));
      edit[`remove_${role}`] = branch[role].filter((name) => !wanted.includes(name));
    }
    return { edits: [edit] };
  };
  const about = "A manager divides this budget and runs all that is below it. A member may submit jobs to it.";
  const fields = [roles.map(([label, role]) => peopleField(label, role, branch[role])), knownUsers()];
  propose(page, { title: `People of ${branch.path}`, about, fields, dated: true, read });
}

export async function exportYaml(path) {
  try {
    const { yaml } = await get("/budgets/yaml", { path });
    saveFile(`${path || "budgets"}.yaml`, new Blob([yaml], { type: "application/yaml" }));
  } catch (error) {
    toast(error.message);
  }
}

export async function applyYaml(page, path) {
  const text = h("textarea", { name: "yaml", rows: 14, required: true, spellcheck: "false", autofocus: true });
  const onchange = async ({ currentTarget: { files } }) => files[0] && (text.value = await files[0].text());
  const fields = [field("YAML", text), field("Or read it from a file", h("input", { type: "file", accept: ".yaml,.yml", onchange }))];
  const about = "The database holds the budgets. Applying YAML changes them once, as any other edit does.";
  propose(page, { title: "Apply YAML", about, fields, dated: true, read: () => ({ yaml: text.value }), action: "Apply it" });
  get("/budgets/yaml", { path }).then(({ yaml }) => (text.value ||= yaml), () => {}); // a start; they may paste their own
}

export function undo(page, change) {
  propose(page, { title: `Undo change ${change.id}`, read: () => ({ undo: change.id }), action: "Undo it" });
}

export function grant(page, request) {
  const { path, personal } = request.ask;
  const share = shareField("Grant another share", personal ? path : parentOf(path), null, { required: false, hint: "Leave it empty to grant what was asked." });
  const read = (values) => {
    const other = share.read(values);
    return { grant: request.id, edits: other == null ? [] : [{ path, share: other }] };
  };
  propose(page, { title: `Grant request ${request.id}`, about: request.summary, fields: share.element, dated: request.ask, read, action: "Grant it" });
}

export async function decline(page, request) {
  const isOwn = request.by === page.me.name, verb = isOwn ? "Withdraw" : "Decline";
  const body = [h("p", request.summary), field("Reason", h("input", { name: "reason", required: !isOwn, autofocus: true, autocomplete: "off" }))];
  const act = ({ reason }) => post(`/budgets/requests/${request.id}/decline`, { reason });
  if (await confirm({ title: `${verb} request ${request.id}`, body, action: `${verb} it`, act, danger: true })) page.refresh();
}

/** The budgets for which the user may ask: those that they work in or run, their own first. */
export function askable(page, tree) {
  if (page.me.operator) return []; // they need ask nobody
  const own = [...page.me.member_of, ...page.me.manages];
  const mine = tree.branches.filter(({ path, closed }) => !closed && (page.oversees(path) || own.some((each) => isWithin(each, path))));
  return [...mine.filter(({ path }) => own.includes(path)), ...mine.filter(({ path }) => !own.includes(path))];
}

export async function ask(page, branches) {
  const options = branches.flatMap((branch) => {
    const own = branch.users.length > 1 && branch.users.find((each) => each.user === page.me.name);
    const whole = { label: branch.path, path: branch.path, personal: false, of: parentOf(branch.path), now: branch.portion };
    return own ? [whole, { label: `My own share in ${nameOf(branch.path)}`, path: branch.path, personal: true, of: branch.path, now: own.portion }] : [whole];
  });
  const slot = h("div");
  let chosen, share;
  const choose = (index) => {
    chosen = options[index];
    share = shareField("The whole share that you want", chosen.of, chosen.now);
    slot.replaceChildren(share.element);
  };
  choose(0);
  const body = [
    field("For", select(options.map((each, index) => [String(index), each.label]), "0", choose)),
    slot,
    field("Reason", h("input", { name: "reason", required: true, autocomplete: "off" }), "What it is for. Everyone can read it."),
    dateFields(),
  ];
  const act = async (fields) => {
    const values = new Map(Object.entries(fields)), { path, personal } = chosen;
    const made = await post("/budgets/requests", { path, personal, share: share.read(values), reason: fields.reason, ...readDates(values) });
    toast(`Request ${made.id} has gone to ${made.sent_to.join(", ") || "the operators"}.`);
  };
  if (await confirm({ title: "Ask for more", body, action: "Send the request", act })) page.refresh();
}
