tilescope_layer(tilescope_machine USES Boost::context)
