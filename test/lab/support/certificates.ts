import { isIP } from "node:net";
import { join } from "node:path";
import { output } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";

async function createCertificate(commonName, extensions, signerFlags = []) {
  const folder = scratch();
  const files = { certFile: join(folder, "tls.crt"), keyFile: join(folder, "tls.key") };
  await output([
    ...["openssl", "req", "-x509", "-config", "/dev/null", "-days", "2", "-subj", `/CN=${commonName}`],
    ...["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"],
    ...["-out", files.certFile, "-keyout", files.keyFile],
    ...extensions.flatMap((extension) => ["-addext", extension]),
    ...signerFlags,
  ]);
  return files;
}

/** A private CA, as `{ certFile, keyFile, issue }`. */
export async function createAuthority(commonName = "Lab CA") {
  const authority = await createCertificate(commonName, [
    "basicConstraints=critical,CA:TRUE",
    "keyUsage=critical,keyCertSign",
  ]);
  return {
    ...authority,

    /** A `{ certFile, keyFile }` good for a server or a client. Each name is a host name or an address. */
    issue: (...names) =>
      createCertificate(
        names[0],
        [
          `subjectAltName=${names.map((name) => `${isIP(name) ? "IP" : "DNS"}:${name}`).join(",")}`,
          "basicConstraints=critical,CA:FALSE",
          "extendedKeyUsage=serverAuth,clientAuth",
        ],
        ["-CA", authority.certFile, "-CAkey", authority.keyFile],
      ),
  };
}
