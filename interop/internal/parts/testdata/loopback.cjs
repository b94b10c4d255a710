// Preloaded into Node. server-everything and the conformance suite name no host
// when they listen, which means every interface.
const { Server } = require("node:net");

// listen(port, host) would resolve the host in a later tick, and the suite reads
// its port at once. _listen2 is the step after that.
const bind = Server.prototype._listen2;
if (!bind) throw new Error("this Node cannot be pinned to loopback");
Server.prototype._listen2 = function (address, port, addressType, ...rest) {
  return address ? bind.call(this, address, port, addressType, ...rest) : bind.call(this, "127.0.0.1", port, 4, ...rest);
};
