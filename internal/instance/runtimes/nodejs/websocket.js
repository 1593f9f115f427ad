// The server's side of RFC 6455, with the interface of the sockets that Fission hands out.
"use strict";

const { EventEmitter } = require("node:events");
const { bindEvents, callOf, calls } = require("./calls.js");
const { logError } = require("./traces.js");

const ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const MAX_MESSAGE = 32 << 20;
const [TEXT, BINARY, CLOSE, PING, PONG] = [1, 2, 8, 9, 10];
const [NORMAL, PROTOCOL_ERROR, ABNORMAL, TOO_BIG, INTERNAL_ERROR] = [1000, 1002, 1006, 1009, 1011];

/** @typedef {import("node:stream").Duplex} Duplex */

/** @type {Set<WebSocket>} */
const clients = new Set();

/**
 * Completes the handshake, and calls handler(socket, clients).
 * @param {import("./loader.js").Handler} handler
 * @param {import("node:http").IncomingMessage} request
 * @param {Duplex} stream
 * @param {Buffer} head
 */
async function accept(handler, request, stream, head) {
  const key = request.headers["sec-websocket-key"] + ACCEPT_SUFFIX;
  const proof = require("node:crypto").createHash("sha1").update(key).digest("base64");
  const protocol = request.headers["sec-websocket-protocol"]?.split(",")[0].trim();
  const lines = ["HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade", `Sec-WebSocket-Accept: ${proof}`];
  stream.write([...lines, ...(protocol ? [`Sec-WebSocket-Protocol: ${protocol}`] : []), "\r\n"].join("\r\n"));
  stream.unshift(head);

  const call = callOf(request, stream);
  bindEvents(stream, call);
  const socket = new WebSocket(stream);
  clients.add(socket);
  socket.on("close", () => clients.delete(socket));
  try {
    await calls.run(call, handler, socket, clients);
  } catch (error) {
    calls.run(call, logError, error);
    socket.close(INTERNAL_ERROR);
  }
}

class WebSocket extends EventEmitter {
  OPEN = 1;
  CLOSING = 2;
  CLOSED = 3;
  readyState = this.OPEN;
  /** @type {((event: {data: string | Buffer}) => void) | undefined} */
  onmessage = undefined;
  /** @type {((event: {code: number}) => void) | undefined} */
  onclose = undefined;

  #stream;
  #code = ABNORMAL;
  /** What has arrived and is not yet a whole frame. @type {Buffer[]} */
  #pending = [];
  #missing = 2;
  /** The frames of the message under way. @type {Buffer[]} */
  #parts = [];
  #size = 0;
  #binary = false;

  /** @param {Duplex} stream */
  constructor(stream) {
    super();
    this.#stream = stream;
    stream.on("data", (chunk) => this.#receive(chunk));
    stream.on("end", () => stream.end());
    stream.on("error", () => stream.destroy());
    stream.on("close", () => {
      this.readyState = this.CLOSED;
      this.emit("close", this.#code, Buffer.alloc(0));
      this.onclose?.({ code: this.#code });
    });
  }

  /**
   * @param {string} type
   * @param {(event: {data?: string | Buffer, code?: number}) => void} listener
   */
  addEventListener(type, listener) {
    if (type === "message") {
      this.on(type, (data, binary) => listener({ data: binary ? data : data.toString() }));
    } else if (type === "close") {
      this.on(type, (code) => listener({ code }));
    }
  }

  /**
   * @param {string | number | Uint8Array} data
   * @param {{binary?: boolean} | (() => void)} [options]
   * @param {() => void} [done]
   */
  send(data, options = {}, done) {
    const text = typeof data !== "object";
    const binary = (typeof options === "object" ? options.binary : undefined) ?? !text;
    const payload = text ? Buffer.from(String(data)) : Buffer.from(data);
    this.#send(binary ? BINARY : TEXT, payload, typeof options === "function" ? options : done);
  }

  ping() {
    this.#send(PING, Buffer.alloc(0));
  }

  close(code = NORMAL, reason = "") {
    this.#send(CLOSE, Buffer.concat([Buffer.from([code >> 8, code & 0xff]), Buffer.from(reason).subarray(0, 123)]));
    if (this.readyState === this.OPEN) {
      [this.readyState, this.#code] = [this.CLOSING, code];
      this.#stream.end();
    }
  }

  terminate() {
    this.#stream.destroy();
  }

  /**
   * @param {number} opcode
   * @param {Buffer} payload
   * @param {() => void} [done]
   */
  #send(opcode, payload, done) {
    if (this.readyState !== this.OPEN) {
      return;
    }
    const width = payload.length < 126 ? 0 : payload.length < 1 << 16 ? 2 : 8;
    const head = Buffer.alloc(2 + width);
    head[0] = 0x80 | opcode;
    head[1] = width === 0 ? payload.length : width === 2 ? 126 : 127;
    if (width > 0) {
      const used = Math.min(width, 6);
      head.writeUIntBE(payload.length, head.length - used, used);
    }
    this.#stream.write(Buffer.concat([head, payload]), done);
  }

  /** @param {Buffer} chunk */
  #receive(chunk) {
    if (this.readyState !== this.OPEN) {
      return;
    }
    this.#pending.push(chunk);
    this.#missing -= chunk.length;
    if (this.#missing > 0) {
      return;
    }
    let data = Buffer.concat(this.#pending);
    while (this.readyState === this.OPEN) {
      const { start, size } = measure(data);
      if (size + this.#size > MAX_MESSAGE || (data.length > 1 && !(data[1] & 0x80))) {
        this.close(data[1] & 0x80 ? TOO_BIG : PROTOCOL_ERROR);
        return;
      }
      [this.#pending, this.#missing] = [[data], start + size - data.length];
      if (this.#missing > 0) {
        return;
      }
      const frame = data;
      data = data.subarray(start + size);
      [this.#pending, this.#missing] = [[data], 0];
      const payload = frame.subarray(start, start + size).map((byte, i) => byte ^ frame[start - 4 + (i & 3)]);
      this.#frame(Boolean(frame[0] & 0x80), frame[0] & 0x0f, Buffer.from(payload.buffer, payload.byteOffset, size));
    }
  }

  /**
   * @param {boolean} final
   * @param {number} opcode
   * @param {Buffer} payload
   */
  #frame(final, opcode, payload) {
    if (opcode === CLOSE) {
      this.close(payload.length >= 2 ? payload.readUInt16BE() : NORMAL);
    } else if (opcode === PING) {
      this.#send(PONG, payload);
    } else if (opcode === PONG) {
      this.emit("pong", payload);
    } else {
      this.#binary = opcode === 0 ? this.#binary : opcode === BINARY;
      this.#parts.push(payload);
      this.#size += payload.length;
      if (final) {
        const message = Buffer.concat(this.#parts);
        [this.#parts, this.#size] = [[], 0];
        this.emit("message", message, this.#binary);
        this.onmessage?.({ data: this.#binary ? message : message.toString() });
      }
    }
  }
}

/**
 * Returns where a masked frame's payload starts, and its size: 0 while that is not yet known.
 * @param {Buffer} data
 */
function measure(data) {
  const short = data.length > 1 ? data[1] & 0x7f : 0;
  const start = 6 + (short === 126 ? 2 : short === 127 ? 8 : 0);
  if (short < 126 || data.length < start) {
    return { start, size: short < 126 ? short : 0 };
  }
  return { start, size: short === 126 ? data.readUInt16BE(2) : Number(data.readBigUInt64BE(2)) };
}

module.exports = { accept };
