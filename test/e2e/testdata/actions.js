// Does what the path says, and answers with the id of its instance.
const { setTimeout } = require("node:timers/promises");

const id = require("node:crypto").randomUUID();
const held = [];

module.exports = async ({ request, response }) => {
  const [, action, argument] = request.path.split("/");
  if (request.query.say) {
    console.log(request.query.say);
  }
  switch (action) {
    case "sleep":
      await setTimeout(Number(argument));
      break;
    case "gather": // until this many calls are in the instance at once
      await new Promise((resolve) => held.push(resolve) >= Number(argument) && held.splice(0).forEach((release) => release()));
      break;
    case "hold": // until the caller ends its body
      await request.toArray();
      break;
    case "exit":
      process.exit(3);
      break;
    case "exit-if":
      if (argument === id) {
        process.kill(process.pid, "SIGKILL");
      }
      break;
    case "exit-later":
      response.on("finish", () => setTimeout(10).then(() => process.exit(4)));
      break;
    case "hangup":
      request.socket.destroy();
      return response;
    case "spin":
      for (;;);
    case "eat":
      for (let i = 0; i < Number(argument); i++) {
        held.push(Buffer.alloc(1 << 20, 1));
      }
      break;
  }
  return { status: 200, body: id };
};
