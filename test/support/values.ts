/** The numbers from 0 up to, but without, `length`. */
export const range = (length) => Array.from({ length }, (_, index) => index);

/** The value as it comes back from a file: without undefined members. */
export const asJson = (value) => JSON.parse(JSON.stringify(value));

/** A TCP probe or socket for each address. */
export const tcpOn = (addresses, port) => addresses.map((address) => ({ protocol: "tcp", address, port }));
