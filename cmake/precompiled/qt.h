#pragma once

#include <QtWidgets>

#include "standard.h"
