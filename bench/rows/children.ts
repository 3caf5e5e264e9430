// Ten times the children, all at once.
import { openWorld } from "../../test/support/stage.js";
import { cordon, lap, weigh } from "../fan-out.js";
import { figure, inTurns, type Row } from "../figures.js";

export const children: Row = async (laps) => {
  const world = await openWorld();
  const [light, heavy] = [await weigh(world, cordon(), 16), await weigh(world, cordon(), 160)];
  const { few, many } = await inTurns(laps, {
    few: () => lap(world, cordon(), { children: 16 }),
    many: () => lap(world, cordon(), { children: 160 }),
  });
  return [
    figure("16 children", few.ms, "ms"),
    figure("  memory with every sandbox open", light, "MB"),
    figure("160 children", many.ms, "ms"),
    figure("  memory with every sandbox open", heavy, "MB"),
    figure("160 against 16", many.ms / few.ms, "times", { atMost: 11 }),
    figure("Memory for each child more", (heavy - light) / (160 - 16), "MB", { atMost: 3 }),
  ];
};
