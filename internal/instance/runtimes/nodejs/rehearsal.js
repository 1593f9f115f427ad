// The dummy function that warms up an instance while it waits in a pool.
"use strict";

module.exports = async () => ({ status: 200, body: "ready" });
