// Waiting for and timing another compiler's kernel in the script's process, as the worker does with ours.
// resources/python/_tilescope/real/serving.py is the other end.

#include "app/capi/json_call.h"
#include "app/session/runtime/script_process.h"
#include "app/session/verify/gpu_run.h"

namespace tilescope {

extern "C" {

const char* tilescope_wait_for_stream(Stream stream) {
    return respond([&] {
        const GpuScope scope(*findGpu());
        waitFor(stream, scriptProcess().settings.timeoutSeconds);
        return Json();
    });
}

const char* tilescope_time_calls(Stream stream, void (*enqueue)()) {
    return respond([&] {
        const GpuScope scope(*findGpu());
        const TimeSamples timed = sampleTimes(stream, scriptProcess().settings.timeoutSeconds, enqueue);
        return Json{{"samples", timed.microseconds}, {"calls", timed.callsPerSample}};
    });
}

}  // extern "C"

}  // namespace tilescope
