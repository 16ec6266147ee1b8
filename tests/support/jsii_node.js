// Does the work of jsii's launcher: calls pass through descriptor 3, and Python expects printed text as JSON.
const fs = require("fs");

const { readSync, writeSync } = fs;
fs.readSync = (descriptor, ...rest) => readSync(descriptor === 3 ? 0 : descriptor, ...rest);
fs.writeSync = (descriptor, ...rest) => writeSync(descriptor === 3 ? 1 : descriptor, ...rest);

for (const name of ["stdout", "stderr"]) {
  const write = (text, _, done) => {
    writeSync(2, `${JSON.stringify({ [name]: Buffer.from(text).toString("base64") })}\n`);
    done();
  };
  const stream = new (require("stream").Writable)({ write });
  Object.defineProperty(process, name, { value: stream });
}
