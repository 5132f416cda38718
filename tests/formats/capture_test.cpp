// Each capture-N folder holds captures of version N, which every later release must open. Never edit a released one.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "app/session/analysis/access_map.h"
#include "app/session/analysis/memory_map.h"
#include "app/session/timeline/chrome_trace.h"
#include "app/session/timeline/planned.h"
#include "app/session/verify/check.h"
#include "core/system/files.h"
#include "tests/formats/capture_property.h"
#include "tests/formats/fixtures.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;

std::string errorOf(std::string_view bytes) {
    try {
        decodeCapture(partsOf(bytes));
    } catch (const BadCapture& error) {
        return error.what();
    }
    return "no error";
}

Capture captureOf(CapturedKernel kernel) {
    return {.file = "k.py", .sources = {{"k.py", "# caf\xe9\r\n"}}, .kernels = {std::move(kernel)}};
}

Capture throughBytes(const Capture& capture) {
    return decodeCapture(unpack(pack(encodeCapture(capture))));
}

Compiled emptyKernel() {
    return compile(parseModule("module()\n@kernel()\ndef f(x, y, z, t):\n pass\n"));
}

/// Zeros against zeros, but for one element if `wrong`. The actual values are column-major.
Comparison comparisonOf(std::int64_t rows, bool wrong) {
    const Shape shape{rows, 1024};
    const HostTensor actual = HostTensor::allocate(DType::Float64, shape, {1, rows});
    *reinterpret_cast<double*>(actual.address(1027)) = wrong ? NAN : 0;
    return compareTensors("C", actual, HostTensor::allocate(DType::Float64, shape), {});
}

Comparison throughBytes(const Comparison& comparison) {
    const Results results{.verdict = shared(Verdict{.results = {{.tensors = {comparison}}}})};
    const Capture capture = throughBytes(captureOf({.compiled = emptyKernel(), .results = results}));
    return capture.kernels[0].results.verdict->results[0].tensors[0];
}

/// What the views work out from the snapshots.
std::vector<std::string> analysesOf(const Lowering& lowering) {
    std::vector<std::string> facts;
    for (const Tile& tile : tilesOf(lowering)) {
        facts.push_back(fmt::format("{} at line {}: {}", tile.name, tile.origin.span.line, describeLayout(tile)));
    }
    for (const auto& [site, worst, cost] : reportAccesses(lowering)) {
        facts.push_back(fmt::format("{} of {}: {}", instructionOf(site), site.buffer->name, describeCost(site, cost)));
    }
    for (const SharedAllocation& one : mapMemory(lowering, 0).allocations) {
        facts.push_back(fmt::format("{} at {}, {} to {}", one.buffer->name, one.offset, one.first, one.last));
    }
    const std::vector<profile::Timeline> plans = profile::plannedTimelines(lowering);
    EXPECT_FALSE(plans.empty());
    facts.push_back(profile::toChromeTrace(plans));
    return facts;
}

TEST(Capture, KeepsSnapshotsAndAllThatTheViewsMakeOfThem) {
    for (const char* arch : {"sm_80", "sm_90a"}) {
        const Compiled compiled = compile(moduleOf(TestGemm{.m = 256, .n = 256, .k = 256, .arch = arch}));
        const Capture capture = throughBytes(captureOf({.compiled = compiled}));
        const Compiled& read = capture.kernels.at(0).compiled;
        ASSERT_EQ(read.lowering.snapshots.size(), compiled.lowering.snapshots.size());
        for (std::size_t i = 0; i < read.lowering.snapshots.size(); ++i) {
            const Snapshot& snapshot = compiled.lowering.snapshots[i];
            EXPECT_EQ(printModule(read.lowering.snapshots[i].module), printModule(snapshot.module));
            EXPECT_EQ(read.lowering.snapshots[i].decisions.size(), snapshot.decisions.size());
        }
        EXPECT_EQ(read.cuda->listing.text(), compiled.cuda->listing.text());
        EXPECT_EQ(analysesOf(read.lowering), analysesOf(compiled.lowering));
        EXPECT_EQ(capture.sources.at("k.py"), "# caf\xe9\r\n");
    }
}

TEST(Capture, KeepsLessOfLargerTensors) {
    const Comparison small = throughBytes(comparisonOf(4, true));
    EXPECT_TRUE(std::isnan(small.at(1027).actual));
    EXPECT_EQ(small.at(1026).actual, 0);
    EXPECT_TRUE(std::isnan(small.worst.at(0).actual));

    const Comparison right = throughBytes(comparisonOf(257, false));
    EXPECT_TRUE(right.states.empty());
    EXPECT_EQ(right.compared, 257 * 1024);

    const Comparison large = throughBytes(throughBytes(comparisonOf(4097, true)));
    EXPECT_FALSE(large.actual.memory);
    EXPECT_EQ(errorMap(shared(large)).describe({1, 3}), "C[1, 3] is NaN or infinite");
    EXPECT_EQ(errorMap(shared(large)).describe({1, 2}), "C[1, 2] is right");
}

TEST(CaptureFormat, EveryVersionOpens) {
    for (int version = 1; version <= captureVersion; ++version) {
        for (const auto& file : fixturesIn(fmt::format("capture-{}", version), captureExtension)) {
            EXPECT_FALSE(readCapture(file).kernels.empty()) << file;
            EXPECT_NO_THROW(exerciseCapture(readFile(file))) << file;
        }
    }
}

/// A member that is renamed or dropped would otherwise just read as its default.
TEST(CaptureFormat, NothingInTheCurrentVersionIsLostOnReading) {
    for (const auto& file : fixturesIn(fmt::format("capture-{}", captureVersion), captureExtension)) {
        const CaptureParts stored = unpack(readFile(file));
        const CaptureParts again = encodeCapture(decodeCapture(stored));
        for (const Json& change : Json::diff(Json::parse(stored.document), Json::parse(again.document))) {
            EXPECT_EQ(change["op"], "add") << file << ": " << change["path"];
        }
        ASSERT_EQ(again.data->size(), stored.data->size());
        EXPECT_EQ(std::memcmp(again.data->data(), stored.data->data(), stored.data->size()), 0) << file;
    }
}

TEST(CaptureFormat, EveryCutAndEveryFlippedBitIsNoticed) {
    const Capture original = captureOf({.compiled = emptyKernel()});
    const std::string bytes = pack(encodeCapture(original));
    for (std::size_t length = 1; length < bytes.size(); ++length) {
        EXPECT_THAT(errorOf(bytes.substr(0, length)), HasSubstr("is cut short")) << length;
    }
    for (std::size_t position = 0; position < bytes.size(); ++position) {
        std::string damaged = bytes;
        damaged[position] = static_cast<char>(damaged[position] ^ (1 << position % 8));
        if (errorOf(damaged) == "no error") {  // a few bits of a frame mean nothing
            EXPECT_EQ(pack(unpack(damaged)), bytes) << position;
        }
    }
    EXPECT_THAT(errorOf(bytes + "x"), HasSubstr("something follows its end"));
    EXPECT_THAT(errorOf("Tilescope capture 1\r\n"), HasSubstr("copied as text"));
    EXPECT_THAT(errorOf("Tilescope capture 99\nanything"), HasSubstr("is a capture of version 99"));
}

TEST(CaptureFormat, ADocumentThatLiesIsRefusedByName) {
    const profile::Timeline timeline{.labels = {{}}, .lanes = {{.spans = {{}}}}, .arrows = {{}}};
    const Results results{.verdict = shared(Verdict{.results = {{.tensors = {comparisonOf(2, true)}}}}),
                          .modellings = {{0, shared(profile::Modelling{timeline})}}};
    const CaptureParts parts = encodeCapture(captureOf({.compiled = emptyKernel(), .results = results}));
    const auto errorWith = [&](const std::string& place, const Json& value) {
        Json document = Json::parse(parts.document);
        document.at(Json::json_pointer("/kernels/0" + place)) = value;
        const std::string_view data(reinterpret_cast<const char*>(parts.data->data()), parts.data->size());
        return errorOf(document.dump() + '\0' + std::string(data));
    };
    const std::string tensor = "/verdict/results/0/tensors/0";
    EXPECT_EQ(errorWith("/variant", "fine"), "no error");
    EXPECT_EQ(errorWith("/verdict/passed", 1), "is damaged: in kernels.verdict.passed: expected true or false");
    EXPECT_THAT(errorWith("/verdict/culprit", "moon"), HasSubstr("expected a known name"));
    EXPECT_THAT(errorWith("/verdict/ties", 1e300), HasSubstr("within range"));
    EXPECT_THAT(errorWith("/snapshots", Json::array()), HasSubstr("has no snapshot"));
    EXPECT_THAT(errorWith("/snapshots/1/module/text", "module()\n"), HasSubstr("differ in their launches"));
    EXPECT_THAT(errorWith("/cuda/listing/origins", Json::array()), HasSubstr("each line needs an origin"));
    EXPECT_THAT(errorWith(tensor + "/shape", {1LL << 40, 1LL << 40}), HasSubstr("a shape is out of range"));
    EXPECT_THAT(errorWith(tensor + "/shape", {3, 1024}), HasSubstr("does not fit its tensor"));
    EXPECT_THAT(errorWith(tensor + "/actual/0", 1 << 20), HasSubstr("lies outside the data"));
    EXPECT_THAT(errorWith(tensor + "/worst/0/0", 2048), HasSubstr("lies outside its tensor"));
    EXPECT_THAT(errorWith(tensor + "/typical_run", 0), HasSubstr("a run has no elements"));
    EXPECT_THAT(errorWith("/modellings/0/1/timeline/lanes/0/spans/0/2", 1), HasSubstr("a span has no label"));
    EXPECT_THAT(errorWith("/modellings/0/1/timeline/arrows/0/0", -1), HasSubstr("an arrow has no lane"));
    EXPECT_THAT(errorOf("{\"kernels\":" + std::string(100'000, '[') + std::string(100'000, ']') + "}"),
                HasSubstr("expected an object"));
}

}  // namespace
}  // namespace tilescope
