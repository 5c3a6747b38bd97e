import asyncio

from edgesmith_backend.turns import Turns


def test_reads_go_in_turn_but_none_waits_for_a_stuck_one(monkeypatch):
    async def read(turns, name, until, seen):
        async with turns.taken():
            seen.append(f"{name} starts")
            await until()
            seen.append(f"{name} ends")

    async def both(first_waits):
        turns, freed, seen = Turns(1), asyncio.Event(), []

        async def free():
            freed.set()

        first = read(turns, "a", freed.wait if first_waits else lambda: asyncio.sleep(0), seen)
        await asyncio.gather(first, read(turns, "b", free, seen))
        return seen

    assert asyncio.run(both(first_waits=True)) == ["a starts", "b starts", "b ends", "a ends"]
    monkeypatch.setattr("edgesmith_backend.turns.TURN_SECONDS", 60)
    assert asyncio.run(both(first_waits=False)) == ["a starts", "a ends", "b starts", "b ends"]
