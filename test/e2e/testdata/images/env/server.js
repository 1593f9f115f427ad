// An image's own server. It is an environment that speaks Fission's specialize protocol,
// or with a port as its argument a container function.
const fs = require("node:fs");
const http = require("node:http");

const id = require("node:crypto").randomUUID();
const port = Number(process.argv[2] ?? 8888);
let loads = 0;
let request;
let handler = process.argv[2] && ((_, response) => response.end(JSON.stringify({ id, uid: process.getuid(), env: process.env })));

function load(path, name) {
  const file = fs.statSync(path).isDirectory() ? `${path}/index.js` : path;
  const exported = require(file);
  handler = name ? exported[name] : exported;
  loads++;
}

http
  .createServer(async (incoming, response) => {
    // As careless about the path as the frameworks of real environments are.
    const path = decodeURIComponent(incoming.url).toLowerCase().replace(/\/$/, "");
    try {
      if (path === "/specialize") {
        load("/userfunc/user");
      } else if (path === "/v2/specialize") {
        request = JSON.parse(Buffer.concat(await incoming.toArray()));
        load(request.filepath, request.functionName);
      } else if (path === "/hold") {
        response.write("held\n");
        await incoming.toArray();
        response.end(id);
        return;
      } else {
        await handler(incoming, response, { id, loads, request });
        return;
      }
      response.writeHead(202).end();
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  })
  .listen(port);
process.on("SIGTERM", () => process.exit(0));
