// Preloaded into a server so that it listens on a free loopback port, which it prints.
const net = require("node:net");

const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (...args) {
  this.once("listening", () => console.log(`port ${this.address().port}`));
  return listen.call(this, 0, "127.0.0.1", args.find((arg) => typeof arg === "function"));
};
