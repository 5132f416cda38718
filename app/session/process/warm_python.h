#pragma once

// A Python that has imported what scripts need, such as torch, and never runs one itself. Each script runs in a fork of
// it, made ahead of time, so nothing passes from one run to the next. resources/python/_tilescope/warm.py is the other
// end. `command` is the hostCommand that would load the script in a new Python.

#include "app/session/process/child.h"

namespace tilescope {

/// For a program that loads scripts again and again. Until this is called, the functions below do nothing.
void keepPythonWarm();

/// Gets ready for the next script, after one that reported `imports`, and whose calls were `executed` or not.
void warmUpPython(const Command& command, const Json& imports, bool executed);

/// A process that waits for its script; null if none is warm for this command.
std::unique_ptr<Child> takeWarmPython(const Command& command, Child::OutputHandler onOutput);

/// For one that has died, or whose imports no longer are what a new Python would get.
void dropWarmPython();

}  // namespace tilescope
