// Turns preprocessed CUDA C into C++ that exports its kernels.
#pragma once
#include <string>
#include <vector>

std::string rewrite(const std::string& preprocessed, const std::vector<std::string>& expressions);
