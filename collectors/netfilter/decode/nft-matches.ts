// Arithmetic on a register and comparisons with it, turned back into what the rule's author wrote.
import type { Json } from "../../../lib/ruleset/nft/json.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import { bigintOf, bytesOf, constantOf, type DataType, maskOf, TYPES } from "./nft-constants.ts";
import { bitsAfter, fieldsAt, fieldWithBits, shareOf } from "./nft-headers.ts";
import { type Operand, unreadOperand } from "./nft-operands.ts";
import { prefixLengthOf, Undecodable } from "./values.ts";

export type MatchStatement = { readonly op: string; readonly left: Json; readonly right: Json };
type Sides = Omit<MatchStatement, "op">;

const ones = (bits: number): bigint => BigInt.asUintN(bits, -1n);
const numberAs = (type: DataType, value: bigint): Json => constantOf(type, bytesOf(value, type.size));

/** `(of & mask) ^ xor`. A field of a few bits is loaded so, and constants are then shifted to where it lies. */
export function masked(of: Operand, mask: InPlace, xor: InPlace): Operand {
  const { json, type, place } = of;
  const [kept, flipped] = [mask.slice(0, type.size), xor.slice(0, type.size)];
  // A mask that reads as a name itself, as nft requires of one that is written out.
  if (type === TYPES.name && bigintOf(xor) === 0n && typeof constantOf(type, mask) === "string")
    return { json: { "&": [json, constantOf(type, mask)] }, type };
  if (!type.isNumber || of.field || kept.length < type.size || xor.slice(type.size, xor.length).number() !== 0)
    return unreadOperand({ "&": [json, constantOf(type, mask)] });
  const [keptBits, flippedBits, all] = [bigintOf(kept), bigintOf(flipped), ones(type.size * 8)];
  const bitwise = { of, mask: kept, xor: flipped };
  const field = place && flippedBits === 0n ? fieldWithBits(keptBits, place) : undefined;
  if (place && field) {
    const read = (value: InPlace): Json => {
      if (bigintOf(value) & ~keptBits) throw new Undecodable();
      return numberAs(field.type, shareOf(bigintOf(value), field, place));
    };
    const shiftedType = { size: type.size, read, isNumber: field.type.isNumber === true };
    return {
      json: field.json,
      type: shiftedType,
      bitwise,
      field: { type: field.type, shift: bitsAfter(field, place) },
    };
  }
  const and = keptBits === all ? json : { "&": [json, maskOf(type, kept)] };
  if (flippedBits === 0n) return { json: and, type, bitwise };
  const isOr = (keptBits ^ flippedBits) === all;
  return { json: { [isOr ? "|" : "^"]: [isOr ? json : and, constantOf(type, flipped)] }, type, bitwise };
}

/** The kernel shifts numbers of four bytes in the host's order. nft also moves a field of a few bits into place so. */
export function shifted({ json, type, field }: Operand, operator: string, bits: number): Operand {
  if (type === TYPES.hostNumber) return { json: { [operator]: [json, bits] }, type };
  const isHostOrder = type.size === 1 || type.isReversed === TYPES.hostNumber.isReversed;
  const isAligned = field?.type.size === 1 && operator === ">>" && BigInt(bits) === field.shift && isHostOrder;
  return isAligned ? { json, type: field.type } : unreadOperand({ [operator]: [json, bits] });
}

/** `json & mask == value` */
function underMask({ json, type }: Operand, width: number, mask: bigint, value: bigint): Sides {
  const right = numberAs(type, value);
  if (mask === ones(width)) return { left: json, right };
  const len = type.isAddress ? prefixLengthOf(bytesOf(mask, type.size).bytes()) : undefined;
  if (len !== undefined) return { left: json, right: { prefix: { addr: right, len } } };
  return { left: type.isNumber ? { "&": [json, maskOf(type, bytesOf(mask, type.size))] } : { unread: json }, right };
}

/** nft and iptables load only the first bytes of a prefix, and neighbouring fields at once. Each gives a match here. */
function byFields(operand: Operand, value: InPlace): Sides[] {
  const { bitwise } = operand;
  const loaded = bitwise?.of ?? operand;
  const { place, type } = loaded;
  if (!(place || type.isAddress) || bitwise?.xor.number() || value.length > type.size) return [];
  const uncompared = BigInt(8 * (type.size - value.length));
  const mask = (bitwise ? bigintOf(bitwise.mask) : -1n) & (ones(8 * value.length) << uncompared);
  const wanted = bigintOf(value) << uncompared;
  if (wanted & ~mask) return [];
  if (place === undefined) return [underMask(loaded, type.size * 8, mask, wanted)];
  return fieldsAt(place)
    .filter((field) => shareOf(mask, field, place) !== 0n)
    .map((field) => underMask(field, field.width, shareOf(mask, field, place), shareOf(wanted, field, place)));
}

export function compared(operand: Operand, op: string, constant: InPlace): MatchStatement[] {
  const { json: left, type, bitwise } = operand;
  // The rest of a register that holds less than four bytes is zero.
  const isPadded = constant.length > type.size && constant.length <= 4 && constant.slice(type.size, 4).number() === 0;
  const value = isPadded ? constant.slice(0, type.size) : constant;
  if (op !== "==" && op !== "!=")
    return [{ op, left: type.isNumber && !type.isReversed ? left : { unread: left }, right: constantOf(type, value) }];
  if (bitwise && type.isFlags && op === "!=" && value.length === type.size && !value.number() && !bitwise.xor.number())
    return [{ op: "in", left: bitwise.of.json, right: maskOf(type, bitwise.mask) }];
  const parts = bitwise || operand.isRaw || value.length < type.size ? byFields(operand, value) : [];
  if (parts.length === 1 || (parts.length > 1 && op === "==")) return parts.map((sides) => ({ op, ...sides }));
  if (parts.length > 1)
    return [{ op, left: { concat: parts.map((one) => one.left) }, right: { concat: parts.map((one) => one.right) } }];
  const isShortName = type === TYPES.name && value.length < type.size;
  return [{ op, left, right: constantOf(isShortName ? { ...type, size: value.length } : type, value) }];
}

/** A field of a few bits is written by loading the bytes around it, changing it, and writing them back. */
export function writtenField({ place }: Operand, { bitwise }: Operand): { key: Json; value: Json } | undefined {
  const from = bitwise?.of.place;
  if (!place || !from || from.header !== place.header || from.offset !== place.offset || from.width !== place.width)
    return undefined;
  const [changed, value] = [ones(place.width) & ~bigintOf(bitwise.mask), bigintOf(bitwise.xor)];
  const field = value & ~changed ? undefined : fieldWithBits(changed, place);
  return field && { key: field.json, value: numberAs(field.type, shareOf(value, field, place)) };
}
