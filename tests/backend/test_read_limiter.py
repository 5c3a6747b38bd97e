import asyncio

from edgesmith_backend.read_limiter import ReadLimiter


def test_reads_run_one_at_a_time_but_none_waits_for_a_stuck_one(monkeypatch):
    async def read(limiter, name, until, seen):
        async with limiter.slot():
            seen.append(f"{name} starts")
            await until()
            seen.append(f"{name} ends")

    async def both(first_waits):
        limiter, freed, seen = ReadLimiter(1), asyncio.Event(), []

        async def free():
            freed.set()

        first = read(limiter, "a", freed.wait if first_waits else lambda: asyncio.sleep(0), seen)
        await asyncio.gather(first, read(limiter, "b", free, seen))
        return seen

    assert asyncio.run(both(first_waits=True)) == ["a starts", "b starts", "b ends", "a ends"]
    monkeypatch.setattr("edgesmith_backend.read_limiter.SLOT_SECONDS", 60)
    assert asyncio.run(both(first_waits=False)) == ["a starts", "a ends", "b starts", "b ends"]
