/* The Python that the shim runs inside the program's interpreter, as C strings. */
#include "shim/loader/asm.h"

#define EMBED(name, path) .globl name; name: .incbin path; .byte 0

    .section .rodata
EMBED(vramguard_errors_source, "python/vramguard/_errors.py")
EMBED(vramguard_binding_source, "shim/warp/binding.py")
EMBED(vramguard_newton_hook_source, "shim/warp/newton_hook.py")

#define MODULE(name, path) .byte 12; .ascii name; .byte 10; .incbin path

    .globl vramguard_package_sources
vramguard_package_sources:
MODULE("_errors", "python/vramguard/_errors.py")
MODULE("_memory", "python/vramguard/_memory.py")
MODULE("_meter", "python/vramguard/_meter.py")
MODULE("_native", "python/vramguard/_native.py")
MODULE("_newton", "python/vramguard/_newton.py")
MODULE("_plan", "python/vramguard/_plan.py")
MODULE("_scene", "python/vramguard/_scene.py")
MODULE("_unbuilt", "python/vramguard/_unbuilt.py")
MODULE("_watch", "python/vramguard/_watch.py")
    .byte 0

NO_EXECUTABLE_STACK
