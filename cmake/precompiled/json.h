#pragma once

#include <nlohmann/json.hpp>

#include "standard.h"
