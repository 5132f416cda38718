#pragma once

// How `--help` looks, for the commands and the window alike.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

namespace tilescope {

struct Example {
    std::string command;
    std::string effect;
};

/// Ends the command's help with them.
inline void addExamples(CLI::App& app, const std::vector<Example>& examples) {
    std::string text = "Examples:";
    for (const auto& [command, effect] : examples) {
        text += fmt::format("\n  {}\n      {}", command, effect);
    }
    app.footer(text);
}

/// Lists the command's own options before the common ones, and gives an option's values once.
class HelpFormatter : public CLI::Formatter {
public:
    static constexpr const char* commonGroup = "Common options";

    HelpFormatter() {
        column_width(28);
        label("Positionals", "Arguments");
    }

    std::string make_help(const CLI::App* app, std::string name, CLI::AppFormatMode /*mode*/) const override {
        std::string text = make_description(app) + make_usage(app, name) + make_positionals(app);
        for (const char* group : {"Options", commonGroup}) {
            const auto options = app->get_options(
                [&](const CLI::Option* option) { return option->get_group() == group && option->nonpositional(); });
            text += options.empty() ? "" : make_group(group, false, options);
        }
        return fmt::format("{}\n{}\n", text, app->get_footer());
    }

    std::string make_option_opts(const CLI::Option* option) const override {
        // CLI11 writes "TYPE:what the checks accept".
        const std::string type = option->get_type_name();
        const std::size_t set = type.find(":{");
        std::string value = set == std::string::npos ? type : type.substr(set + 2, type.size() - set - 3);
        std::ranges::replace(value, ',', set == std::string::npos ? ',' : '|');
        return option->get_type_size() == 0 || option->get_positional() ? "" : " " + value;
    }

    std::string make_option_desc(const CLI::Option* option) const override {
        const std::string preset = option->get_default_str();
        const bool required = option->get_required() && !option->get_positional();
        return fmt::format("{}{}{}", option->get_description(), preset.empty() ? "" : " (default " + preset + ")",
                           required ? " (required)" : "");
    }
};

}  // namespace tilescope
