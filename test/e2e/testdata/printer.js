// Prints what the query says.
const { once } = require("node:events");

console.log("imported");

const held = [];

/** @param {string} prefix Prints numbered lines for as long as the instance lives. */
function tick(prefix) {
  let count = 0;
  setInterval(() => console.log(prefix, count++), 25);
}

/** Prints 30 MB, as fast as it can. */
async function flood() {
  const lines = `${"flood ".repeat(100)}\n`.repeat(100);
  for (let i = 0; i < 500; i++) {
    if (!process.stdout.write(lines)) {
      await once(process.stdout, "drain");
    }
  }
}

/** @param {{request: {query: Record<string, string>}}} context */
module.exports = async ({ request: { query } }) => {
  if (query.out) console.log(query.out);
  if (query.err) console.error(query.err);
  if (query.tick) tick(query.tick);
  if (query.flood) flood();
  if (query.throw) throw new Error(query.throw);
  if (query.exit) process.exit(Number(query.exit));
  while (query.eat) held.push(Buffer.alloc(1 << 20, 1));
  return { status: 200, body: "printed" };
};
