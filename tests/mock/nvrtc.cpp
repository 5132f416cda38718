// An NVRTC that only knows its version, for the tests of which one is chosen.

extern "C" int nvrtcVersion(int* major, int* minor) {
    *major = MOCK_MAJOR;
    *minor = MOCK_MINOR;
    return 0;
}
