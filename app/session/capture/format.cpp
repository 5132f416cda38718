// The document of a capture, member by member. The names are the format: old files have them.

#include "app/session/capture/format.h"

#include "app/session/capture/archive.h"
#include "app/session/capture/stored_tensors.h"
#include "app/session/second_opinion/second_opinion.h"
#include "app/session/timeline/profile.h"
#include "app/session/verify/check.h"

namespace tilescope::archive {

using Names = std::vector<std::string_view>;

template <>
const Names namesOf<Arch> = [] {
    Names names;
    std::ranges::transform(allTargets(), std::back_inserter(names), &Target::name);
    return names;
}();

template <>
const Names namesOf<DType> = [] {
    Names names;
    for (int type = 0; type <= static_cast<int>(DType::Float64); ++type) {
        names.push_back(nameOf(static_cast<DType>(type)));
    }
    return names;
}();

template <>
const Names namesOf<Severity>{"error", "warning"};
template <>
const Names namesOf<Device>{"auto", "gpu", "sim"};
template <>
const Names namesOf<OwnCheck>{"not run", "passed", "failed"};
template <>
const Names namesOf<Culprit>{"none", "pass", "source", "gpu", "unknown"};
template <>
const Names namesOf<ElementState>{"right", "tie", "not compared", "wrong", "nan", "never written"};
template <>
const Names namesOf<Standing>{"not run",       "agrees",    "differs", "unjudged", "not made",
                              "compile error", "run error", "crashed", "hung"};
template <>
const Names namesOf<profile::Basis>{"planned", "modelled", "measured"};
template <>
const Names namesOf<profile::SpanKind>{"compute", "issue", "wait",       "stuck", "copy", "tensor core",
                                       "filling", "full",  "being read", "free",  "block"};

// Places and diagnostics.

void fields(auto& archive, SourceSpan& span) {
    archive.row(FileName{span.file}, span.line, span.column, span.endLine);
}

void fields(auto& archive, Origin& origin) {
    SourceSpan& span = origin.span;
    archive.row(FileName{span.file}, span.line, span.column, span.endLine, origin.id, origin.parent);
}

void fields(auto& archive, Note& note) {
    archive("span", note.span);
    archive("message", note.message);
}

void fields(auto& archive, Diagnostic& diagnostic) {
    archive("kind", diagnostic.kind);
    archive("span", diagnostic.span);
    archive("message", diagnostic.message);
    archive("notes", diagnostic.notes);
    archive("severity", diagnostic.severity);
}

// From the source to machine code.

void fields(auto& archive, Decision& decision) {
    archive("origin", decision.origin);
    archive("subject", decision.subject);
    archive("choice", decision.choice);
    archive("reason", decision.reason);
    archive("because", decision.because);
}

void fields(auto& archive, Snapshot& snapshot) {
    archive("pass", snapshot.pass);
    archive("module", snapshot.module);
    archive("decisions", snapshot.decisions);
    archive("milliseconds", snapshot.milliseconds);
    archive("changed", snapshot.changed);
    archive("disabled", snapshot.disabled);
}

void fields(auto& archive, Listing& listing) {
    archive("lines", listing.lines);
    archive("origins", listing.origins);
    archive.require(listing.lines.size() == listing.origins.size(), "each line needs an origin");
}

void fields(auto& archive, CudaSource& cuda) {
    archive("listing", cuda.listing);
    archive("kernel_names", cuda.kernelNames);
}

void fields(auto& archive, KernelResources& resources) {
    archive("name", resources.name);
    archive("registers", resources.registers);
    archive("stack_bytes", resources.stackBytes);
    archive("spill_store_bytes", resources.spillStoreBytes);
    archive("spill_load_bytes", resources.spillLoadBytes);
}

void fields(auto& archive, AssemblyListing& assembly) {
    archive("listing", assembly.listing);
    archive("cuda_lines", assembly.cudaLines);
    archive.require(assembly.cudaLines.size() == assembly.listing.lines.size(), "each line needs a CUDA line");
}

void fields(auto& archive, Assembly& assembly) {
    archive("resources", assembly.binary.kernels);
    archive("warnings", assembly.binary.warnings);
    archive("ptx", assembly.ptx);
    archive("sass", assembly.sass);
}

// Verdicts and findings.

void fields(auto& archive, Tolerance& tolerance) {
    archive("relative", tolerance.relative);
    archive("of_typical", tolerance.ofTypical);
    archive("absolute", tolerance.absolute);
    archive("reason", tolerance.reason);
}

void fields(auto& archive, Element& element) {
    archive.row(element.position, element.state, element.actual, element.expected, element.allowed);
}

void fields(auto& archive, Comparison& comparison) {
    archive("name", comparison.name);
    archive("shape", comparison.actual.shape);
    archive("actual_type", comparison.actual.type);
    archive("expected_type", comparison.expected.type);
    archive("tolerance", comparison.tolerance);
    archive("block_tile", comparison.blockTile);
    archive("typical_run", comparison.typicalRun);
    archive("compared", comparison.compared);
    archive("mismatches", comparison.mismatches);
    archive("nan", comparison.notANumber);
    archive("never_written", comparison.neverWritten);
    archive("ties", comparison.ties);
    archive("both_nan", comparison.bothNotANumber);
    archive("largest_error", comparison.largestError);
    archive("worst", comparison.worst);
    elementsOf(archive, comparison);
}

void fields(auto& archive, ReferenceResult& result) {
    archive("reference", result.reference);
    archive("inputs", result.inputs);
    archive("tensors", result.tensors);
}

void fields(auto& archive, Timing& timing) {
    archive("microseconds", timing.microseconds);
    archive("fastest", timing.fastest);
    archive("slowest", timing.slowest);
    archive("method", timing.method);
    archive("flops", timing.flops);
    archive("bytes", timing.bytes);
}

void fields(auto& archive, Verdict& verdict) {
    archive("kernel", verdict.kernel);
    archive("arch", verdict.arch);
    archive("device", verdict.device);
    archive("device_name", verdict.deviceName);
    archive("assembled", verdict.assembled);
    archive("passed", verdict.passed);
    archive("complete", verdict.complete);
    archive("cancelled", verdict.cancelled);
    archive("summary", verdict.summary);
    archive("notes", verdict.notes);
    archive("results", verdict.results);
    archive("compared", verdict.compared);
    archive("mismatches", verdict.mismatches);
    archive("ties", verdict.ties);
    archive("largest_error", verdict.largestError);
    archive("own_check", verdict.ownCheck);
    archive("own_check_detail", verdict.ownCheckDetail);
    archive("diagnostics", verdict.diagnostics);
    archive("offer_check", verdict.offerCheck);
    archive("culprit", verdict.culprit);
    archive("first_wrong_pass", verdict.firstWrongPass);
    archive("repeatable", verdict.repeatable);
    archive("timing", verdict.timing);
    archive("seconds", verdict.seconds);
}

void fields(auto& archive, Finding& finding) {
    archive("diagnostic", finding.diagnostic);
    archive("snapshot", finding.snapshot);
}

void fields(auto& archive, CheckReport& report) {
    archive("findings", report.findings);
    archive("snapshots", report.snapshots);
    archive("complete", report.complete);
    archive("least_share", report.leastShare);
    archive("cancelled", report.cancelled);
    archive("summary", report.summary);
}

void fields(auto& archive, Benchmark& benchmark) {
    archive("device_name", benchmark.deviceName);
    archive("inputs", benchmark.inputs);
    archive("timing", benchmark.timing);
    archive("diagnostics", benchmark.diagnostics);
}

// The second opinion.

void fields(auto& archive, Opinion& opinion) {
    archive("compiler", opinion.compiler);
    archive("standing", opinion.standing);
    archive("cuda", opinion.cuda);
    archive("failure", opinion.failure);
    archive("verdict", opinion.verdict);
}

void fields(auto& archive, ForeignPass& pass) {
    archive("name", pass.name);
    archive("text", pass.text);
    archive("milliseconds", pass.milliseconds);
}

void fields(auto& archive, SecondOpinion& opinion) {
    archive("kernel", opinion.kernel);
    archive("arch", opinion.arch);
    archive("tilescope", opinion.tilescope);
    archive("tilelang", opinion.tilelang);
    archive("passes", opinion.passes);
    archive("failed_pass", opinion.failedPass);
    archive("summary", opinion.summary);
    archive("notes", opinion.notes);
}

// Timelines.

static bool isTime(double cycles) {
    constexpr double longest = 1e15;
    return std::abs(cycles) < longest;
}

void fields(auto& archive, profile::SpanLabel& label) {
    archive("text", label.text);
    archive("kind", label.kind);
    archive("origin", label.origin);
}

void fields(auto& archive, profile::Span& span) {
    archive.row(span.begin, span.end, span.label, span.ordinal);
    archive.require(isTime(span.begin) && isTime(span.end), "a span is out of range");
}

void fields(auto& archive, profile::Lane& lane) {
    archive("name", lane.name);
    archive("spans", lane.spans);
}

void fields(auto& archive, profile::Arrow& arrow) {
    archive.row(arrow.fromLane, arrow.from, arrow.toLane, arrow.to);
    archive.require(isTime(arrow.from) && isTime(arrow.to), "an arrow is out of range");
}

void fields(auto& archive, profile::MainLoop& loop) {
    archive("name", loop.name);
    archive("origin", loop.origin);
    archive("iterations", loop.iterations);
    archive("cycles", loop.cycles);
    archive("tensor_share", loop.tensorShare);
}

void fields(auto& archive, profile::Timeline& timeline) {
    archive("basis", timeline.basis);
    archive("title", timeline.title);
    archive("duration", timeline.duration);
    archive("cycles_per_microsecond", timeline.cyclesPerMicrosecond);
    archive("labels", timeline.labels);
    archive("lanes", timeline.lanes);
    archive("arrows", timeline.arrows);
    archive("main_loop", timeline.mainLoop);
    archive("summary", timeline.summary);
    archive("notes", timeline.notes);
    archive("deadlocked", timeline.deadlocked);

    const auto isIn = [](int index, const auto& list) { return index >= 0 && index < std::ssize(list); };
    archive.require(isTime(timeline.duration) && timeline.duration >= 0, "the duration is out of range");
    for (const profile::Lane& lane : timeline.lanes) {
        for (const profile::Span& span : lane.spans) {
            archive.require(isIn(span.label, timeline.labels), "a span has no label");
        }
    }
    for (const profile::Arrow& arrow : timeline.arrows) {
        archive.require(isIn(arrow.fromLane, timeline.lanes) && isIn(arrow.toLane, timeline.lanes),
                        "an arrow has no lane");
    }
}

void fields(auto& archive, profile::Modelling& modelling) {
    archive("timeline", modelling.timeline);
    archive("diagnostics", modelling.diagnostics);
}

void fields(auto& archive, profile::MeasuredTimelines& timelines) {
    archive("block", timelines.block);
    archive("grid", timelines.grid);
    archive("slowdown", timelines.slowdown);
}

void fields(auto& archive, profile::Roofline& roofline) {
    archive("timing", roofline.timing);
    archive("peak_teraflops_per_second", roofline.peaks.teraflopsPerSecond);
    archive("peak_gigabytes_per_second", roofline.peaks.gigabytesPerSecond);
}

void fields(auto& archive, profile::Overhead& overhead) {
    archive("median", overhead.median);
    archive("lower_quartile", overhead.lowerQuartile);
    archive("upper_quartile", overhead.upperQuartile);
    archive("pairs", overhead.pairs);
}

void fields(auto& archive, profile::Measurement& measurement) {
    archive("timelines", measurement.timelines);
    archive("microseconds", measurement.microseconds);
    archive("overhead", measurement.overhead);
    archive("verdict", measurement.verdict);
    archive("roofline", measurement.roofline);
    archive("diagnostics", measurement.diagnostics);
}

// The whole.

void fields(auto& archive, CapturedKernel& kernel) {
    Lowering& lowering = kernel.compiled.lowering;
    archive("variant", kernel.variant);
    archive("snapshots", lowering.snapshots);
    archive("error", lowering.error);
    archive("failed_pass", lowering.failedPass);
    archive("cuda", kernel.compiled.cuda);
    archive("assembly", kernel.assembly);
    archive("verdict", kernel.results.verdict);
    archive("check", kernel.results.check);
    archive("benchmark", kernel.results.benchmark);
    archive("second_opinion", kernel.results.secondOpinion);
    archive("modellings", kernel.results.modellings);
    archive("measurements", kernel.results.measurements);

    archive.require(!lowering.snapshots.empty(), "a kernel has no snapshot");
    archive.require(lowering.error.has_value() != kernel.compiled.cuda.has_value(), "expected CUDA or an error");
    const std::size_t launches = kernel.compiled.source().kernels.size();
    const std::size_t parameters = kernel.compiled.source().params.size();
    for (const Snapshot& snapshot : lowering.snapshots) {
        archive.require(snapshot.module.kernels.size() == launches && snapshot.module.params.size() >= parameters,
                        "the snapshots differ in their launches or parameters");
    }
    archive.require(!kernel.compiled.cuda || kernel.compiled.cuda->kernelNames.size() == launches,
                    "the CUDA has another number of launches");
    archive.require(!kernel.assembly || kernel.assembly->binary.kernels.size() == launches,
                    "the assembly has another number of launches");
}

template <typename Archive>
void fields(Archive& archive, Capture& capture) {
    archive("file", capture.file);
    archive("saved_by", capture.savedBy);
    archive("saved_at", capture.savedAt);
    archive("diagnostics", capture.diagnostics);
    archive("kernels", capture.kernels);

    // As bytes, since a file's encoding is its own affair.
    std::map<std::string, Blob> sources;
    if constexpr (Archive::reading) {
        archive("sources", sources);
        for (const auto& [path, blob] : sources) {
            capture.sources[path] = archive.bytesOf(blob);
        }
    } else {
        for (const auto& [path, text] : capture.sources) {
            sources[path] = archive.store(text.data(), text.size());
        }
        archive("sources", sources);
    }
    archive.require(capture.sources.contains(capture.file), "the source is missing");
}

}  // namespace tilescope::archive

namespace tilescope {

CaptureParts encodeCapture(const Capture& capture) {
    archive::Writer writer;
    return writer.finish(writer.write(capture));
}

Capture decodeCapture(const CaptureParts& parts) {
    return archive::Reader(parts).readDocument<Capture>();
}

}  // namespace tilescope
