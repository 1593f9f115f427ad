// Tells each load of gated.mjs what it is: standby if its runtime started before the last ?mark, and else own.
// It holds the latter until ?open.
let mark = 0;
let open = false;
const held = [];

module.exports = async ({ request: { query } }) => {
  if (query.born && Number(query.born) < mark) {
    return { status: 200, body: "standby" };
  }
  if (query.born) {
    await (open || new Promise((resolve) => held.push(resolve)));
    return { status: 200, body: "own" };
  }
  if (query.mark) {
    [mark, open] = [Date.now(), false];
  }
  if (query.open) {
    open = true;
    held.splice(0).forEach((release) => release());
  }
  return { status: 200, body: `${held.length} held` };
};
