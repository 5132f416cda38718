find_package(Boost CONFIG REQUIRED COMPONENTS context)

tilescope_layer(tilescope_machine USES Boost::context)
