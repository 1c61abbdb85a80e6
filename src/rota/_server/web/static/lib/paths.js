// Budgets' paths, such as language/pretrain. The empty one stands for the whole cluster.

export const parentOf = (path) => path.split("/").slice(0, -1).join("/");
export const nameOf = (path) => path.split("/").at(-1);
export const isWithin = (path, budget) => !budget || `${path}/`.startsWith(`${budget}/`);
