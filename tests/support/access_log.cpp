// An Oclgrind plugin that writes each access to global memory to the file that ACCESS_LOG names, as six
// 64-bit words: launch, work-group, buffer, offset, bytes, and 1 for a write.
#include <oclgrind/Context.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>
#include <oclgrind/WorkGroup.h>
#include <oclgrind/WorkItem.h>

#include <cstdio>

using namespace oclgrind;

class AccessLog : public Plugin {
    FILE *file = fopen(getenv("ACCESS_LOG"), "ab");
    uint64_t launch = 0;

    void record(const Memory *memory, const WorkItem *item, size_t address, size_t size, bool writes) {
        if (memory->getAddressSpace() != AddrSpaceGlobal) return;
        const uint64_t words[] = {launch, item->getWorkGroup()->getGroupIndex(), memory->extractBuffer(address),
                                  memory->extractOffset(address), size, writes};
        fwrite(words, sizeof words, 1, file);
    }

  public:
    using Plugin::Plugin;
    bool isThreadSafe() const override { return false; }
    void memoryLoad(const Memory *memory, const WorkItem *item, size_t address, size_t size) override {
        record(memory, item, address, size, false);
    }
    void memoryStore(const Memory *memory, const WorkItem *item, size_t address, size_t size,
                     const uint8_t *) override {
        record(memory, item, address, size, true);
    }
    void kernelEnd(const KernelInvocation *) override {
        launch++;
        fflush(file);
    }
};

extern "C" bool initializePlugins(Context *context) {
    context->registerPlugin(new AccessLog(context));
    return true;
}
