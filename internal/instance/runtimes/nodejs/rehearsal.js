// The function that an instance practises on while it waits in a pool.
"use strict";

module.exports = async () => ({ status: 200, body: "ready" });
