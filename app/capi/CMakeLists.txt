tilescope_layer(tilescope_capi USES nlohmann_json::nlohmann_json PRECOMPILE json)
